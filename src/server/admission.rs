//! From an accepted socket to a client: `maxclients`, socket options, TLS and protected mode.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::stream::Stream;
use super::tls::Acceptor;
use crate::commands::record_denial;
use crate::state::acl::{Incident, Reason};
use crate::state::{Client, Connection, Endpoint, Server};

const TOO_MANY: &[u8] = b"-ERR max number of clients reached\r\n";
const PROTECTED: &[u8] = b"-DENIED This server is running in protected mode: the default user has \
    no password, so only clients on the same machine are served. Set requirepass or, if no \
    stranger can reach this address, protected-mode no.\r\n";
/// The file descriptors that clients may not take from the disk's files, if that many can be spared.
const RESERVED_FILES: u64 = 4200;
const KEEPALIVE_PROBES: u32 = 3;

/// A socket on its way from the listener to an event thread.
pub(super) enum Arrival {
    Tcp(TcpStream),
    Tls(TcpStream, Arc<Acceptor>),
    Unix(UnixStream, Arc<Path>),
}

/// `None` if the client is turned away.
pub(super) async fn admit(
    server: &Server,
    arrival: Arrival,
) -> io::Result<Option<(Client, Stream)>> {
    let (peer, local) = match &arrival {
        Arrival::Tcp(socket) | Arrival::Tls(socket, _) => {
            tune(socket, server.setting(|settings| settings.tcp_keepalive))?;
            (Endpoint::Tcp(socket.peer_addr()?), Endpoint::Tcp(socket.local_addr()?))
        }
        Arrival::Unix(_, path) => (Endpoint::Unix(path.clone()), Endpoint::Unix(path.clone())),
    };
    let is_shut_out = is_shut_out(server, &peer);
    let limit = server.setting(|settings| settings.maxclients).min(room_for_clients());
    let Some(client) = server.connect(peer, local, limit) else {
        match arrival {
            Arrival::Tcp(mut socket) => socket.write_all(TOO_MANY)?,
            Arrival::Unix(mut socket, _) => socket.write_all(TOO_MANY)?,
            // Telling it would take a handshake, of which there must not be more than clients.
            Arrival::Tls(..) => {}
        }
        return Ok(None);
    };
    let mut stream = match arrival {
        Arrival::Tcp(socket) => Stream::Tcp(socket.try_into()?),
        Arrival::Unix(socket, _) => Stream::Unix(socket.try_into()?),
        // Boxed, so that other connections do not carry room for a handshake.
        Arrival::Tls(socket, acceptor) => {
            Box::pin(secure(server, client.connection(), socket, &acceptor)).await?
        }
    };
    if is_shut_out {
        stream.writable().await?;
        return stream.try_write(PROTECTED).map(|_| None);
    }
    Ok(Some((client, stream)))
}

/// Protected mode.
fn is_shut_out(server: &Server, peer: &Endpoint) -> bool {
    !peer.is_local()
        && server.setting(|settings| settings.protected_mode)
        && server.acl.default_user_lacks_password()
}

async fn secure(
    server: &Server,
    connection: &Connection,
    socket: TcpStream,
    acceptor: &Acceptor,
) -> io::Result<Stream> {
    let (stream, name) = acceptor.accept(socket.try_into()?).await.inspect_err(|error| {
        tracing::debug!("the TLS handshake with {} failed: {error}", connection.peer);
    })?;
    if let Some(name) = name
        && !server.acl.sign_in_certified(connection, &name)
    {
        record_denial(
            server,
            connection,
            Incident::new(Reason::Certificate, "toplevel", &name, &name),
        );
    }
    Ok(Stream::Tls(stream.into()))
}

/// A peer that has vanished is given up after twice the `keepalive` seconds.
fn tune(socket: &TcpStream, keepalive: u32) -> io::Result<()> {
    socket.set_nodelay(true)?;
    if keepalive > 0 {
        let seconds = |count: u32| Duration::from_secs(count.max(1).into());
        sockopt::set_socket_keepalive(socket, true)?;
        sockopt::set_tcp_keepidle(socket, seconds(keepalive))?;
        sockopt::set_tcp_keepintvl(socket, seconds(keepalive / KEEPALIVE_PROBES))?;
        sockopt::set_tcp_keepcnt(socket, KEEPALIVE_PROBES)?;
    }
    Ok(())
}

fn room_for_clients() -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(files - RESERVED_FILES.min(files / 2)).unwrap_or(usize::MAX)
}

/// Each client and each of RocksDB's tables takes a file descriptor.
pub(super) fn raise_file_limit(maxclients: usize) {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let room = room_for_clients();
    if room < maxclients {
        tracing::warn!("the limit on open files leaves room for {room} clients, not {maxclients}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::keyspace::Keyspace;
    use crate::settings::Settings;
    use crate::state::acl::Acl;

    #[test]
    fn protected_mode_shuts_out_other_machines_until_there_is_a_password() {
        let (directory, settings) = (tempfile::tempdir().unwrap(), Settings::default());
        let (keyspace, _background) =
            Keyspace::open(directory.path(), settings.keyspace_options()).unwrap();
        let acl = Acl::new(&settings, crate::commands::acl_catalog()).unwrap();
        let server = Server::new(settings, keyspace, acl);
        let peers =
            ["127.0.0.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "192.0.2.1:1", "[2001:db8::1]:1"];
        let verdicts = |name, value| {
            server.reconfigure(|it| it.change(name, value).map_err(Error::reply)).unwrap();
            peers.map(|peer| is_shut_out(&server, &Endpoint::Tcp(peer.parse().unwrap())))
        };
        assert_eq!(verdicts("requirepass", "secret"), [false; 5]);
        assert_eq!(verdicts("requirepass", ""), [false, false, false, true, true]);
        assert_eq!(verdicts("protected-mode", "no"), [false; 5]);
    }

    #[test]
    fn keepalive_is_set_on_the_socket() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        tune(&socket, 0).unwrap();
        assert_eq!(sockopt::socket_keepalive(&socket), Ok(false));
        tune(&socket, 32767).unwrap();
        assert_eq!(sockopt::socket_keepalive(&socket), Ok(true));
        assert_eq!(sockopt::tcp_keepidle(&socket), Ok(Duration::from_secs(32767)));
    }
}
