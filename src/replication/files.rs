//! A full sync: the files of a checkpoint, in checksummed pieces.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use super::feed::Outlet;
use super::message::{Kind, LARGEST_BODY, damaged, message, receive};

pub(super) fn send(folder: &Path, outlet: &Outlet) -> io::Result<()> {
    let describe =
        |entry: io::Result<fs::DirEntry>| entry.and_then(|it| Ok((it.metadata()?.len(), it)));
    let entries = fs::read_dir(folder)?.map(describe).collect::<io::Result<Vec<_>>>()?;
    outlet.send(message(Kind::Start, |_| Ok(entries.iter().map(|(size, _)| size).sum()))?)?;
    for (size, entry) in entries {
        let name = entry.file_name();
        outlet
            .send(message(Kind::File, |body| body.write(name.as_encoded_bytes()).map(|_| size))?)?;
        let mut file = File::open(entry.path())?;
        for _ in 0..size.div_ceil(LARGEST_BODY as u64) {
            outlet.send(message(Kind::Piece, |body| {
                let start = body.len();
                body.reserve(LARGEST_BODY);
                Read::by_ref(&mut file).take(LARGEST_BODY as u64).read_to_end(body)?;
                Ok(crc32fast::hash(&body[start..]).into())
            })?)?;
        }
        // Its space is free as soon as RocksDB is done with it too.
        fs::remove_file(entry.path())?;
    }
    outlet.send(message(Kind::End, |_| Ok(0))?)
}

/// Makes `folder`, and fills it with synced files. `report` is told how many bytes are coming.
pub(super) fn receive_all(
    source: &mut impl Read,
    folder: &Path,
    report: impl Fn(u64),
) -> io::Result<()> {
    fs::create_dir(folder)?;
    let (complete, queue) = mpsc::sync_channel::<File>(64);
    thread::scope(|scope| {
        let syncer = scope.spawn(move || queue.into_iter().try_for_each(|file| file.sync_all()));
        let mut body = Vec::new();
        let mut next = |body: &mut Vec<u8>| loop {
            body.clear();
            match receive(source, body)? {
                (Kind::Log, _) if body.is_empty() => {}
                other => return Ok::<_, io::Error>(other),
            }
        };
        loop {
            match next(&mut body)? {
                (Kind::Start, total) => report(total),
                (Kind::File, mut left) => {
                    let mut file = File::create_new(folder.join(plain_name(&body)?))?;
                    while left > 0 {
                        let is_sound =
                            next(&mut body)? == (Kind::Piece, crc32fast::hash(&body).into());
                        let rest = left.checked_sub(body.len() as u64).filter(|_| is_sound);
                        left = rest.ok_or_else(|| damaged("file"))?;
                        file.write_all(&body)?;
                    }
                    // If the syncer has failed, it says why below.
                    if complete.send(file).is_err() {
                        break;
                    }
                }
                (Kind::End, _) => break,
                _ => return Err(damaged("full sync")),
            }
        }
        drop(complete);
        syncer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A name that cannot lead out of the folder.
fn plain_name(name: &[u8]) -> io::Result<&str> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-".contains(byte);
    let name = Some(name)
        .filter(|it| it.iter().all(is_plain) && it.first().is_some_and(u8::is_ascii_alphanumeric));
    name.and_then(|it| str::from_utf8(it).ok()).ok_or_else(|| damaged("file name"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transfer(name: &str, checksum: u32) -> io::Result<Vec<u8>> {
        let with = |kind, body: &str, number| {
            message(kind, |it| it.write(body.as_bytes()).map(|_| number)).unwrap()
        };
        let messages = [
            with(Kind::File, name, 2),
            with(Kind::Log, "", 9),
            with(Kind::Piece, "ab", checksum.into()),
            with(Kind::End, "", 0),
        ];
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path().join("files");
        receive_all(&mut &messages.concat()[..], &folder, |_| ())?;
        fs::read(folder.join(name))
    }

    #[test]
    fn only_sound_files_with_plain_names_are_taken() {
        let checksum = crc32fast::hash(b"ab");
        assert_eq!(transfer("000007.sst", checksum).unwrap(), b"ab");
        for (name, checksum) in
            [("000007.sst", checksum ^ 1), ("../escape", checksum), ("..", checksum)]
        {
            assert_eq!(transfer(name, checksum).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
