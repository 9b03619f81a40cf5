//! What a Cinnabar sends its replica after the reply to `PSYNC`.
//!
//! ```text
//! kind u8   number u64   length u32   body
//! ```

use std::io::{self, Read};

const HEAD: usize = 13;
pub(super) const LARGEST_BODY: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    /// A full sync starts, with this many bytes in all.
    Start = b'S',
    /// The body is the name of a file, of this size.
    File = b'F',
    /// A piece of that file, with this CRC-32.
    Piece = b'P',
    /// The last file is complete.
    End = b'E',
    /// The body is the next bytes of the log, if there are any. The primary has this many frames.
    Log = b'L',
}

/// `fill` appends the body, and returns the number.
pub(super) fn message(
    kind: Kind,
    fill: impl FnOnce(&mut Vec<u8>) -> io::Result<u64>,
) -> io::Result<Vec<u8>> {
    let mut bytes = vec![kind as u8; HEAD];
    let number = fill(&mut bytes)?;
    let length = (bytes.len() - HEAD) as u32;
    bytes[1..9].copy_from_slice(&number.to_le_bytes());
    bytes[9..HEAD].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

/// Appends the body to `body`, and returns the kind and the number.
pub(super) fn receive(source: &mut impl Read, body: &mut Vec<u8>) -> io::Result<(Kind, u64)> {
    let [tag, number @ .., a, b, c, d]: [u8; HEAD] = {
        let mut head = [0; HEAD];
        source.read_exact(&mut head).map(|()| head)?
    };
    let kinds = [Kind::Start, Kind::File, Kind::Piece, Kind::End, Kind::Log];
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    let kind = kinds.into_iter().find(|&kind| kind as u8 == tag && length <= LARGEST_BODY);
    let (kind, start) = (kind.ok_or_else(|| damaged("message"))?, body.len());
    body.resize(start + length, 0);
    source.read_exact(&mut body[start..])?;
    Ok((kind, u64::from_le_bytes(number)))
}

pub(super) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the primary sent a damaged {what}"))
}
