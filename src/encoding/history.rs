//! What a data directory knows of where its frames came from.
//!
//! Each spell of a server as a primary is a *term*, with a random id. A restart begins a new one,
//! since a loss of power may have taken frames that a replica has. Two servers therefore hold the
//! same data if they have the same frame of the same term:
//!
//! ```text
//! primary   a: 1..=90   b: 91..       a replica at a:80 resumes
//!                                     a replica at a:95 has frames that are no longer history
//! ```

use bincode::{Decode, Encode};

use super::keys::{self, Area, KeyBuffer, SYSTEM};

/// Forty hexadecimal digits, as Redis's ids have.
pub fn random_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect()
}

/// A replica that is further behind syncs in full.
const MOST_TERMS: usize = 32;

pub fn lineage_key() -> KeyBuffer {
    keys::join(&[&keys::area(SYSTEM, Area::Replication), b"l"])
}

/// The record is empty or absent unless the data follows a Redis.
pub fn bookmark_key() -> KeyBuffer {
    keys::join(&[&keys::area(SYSTEM, Area::Replication), b"r"])
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Term {
    /// Forty hexadecimal digits.
    pub id: String,
    pub first: u64,
}

/// The latest terms, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Lineage(pub Vec<Term>);

impl Lineage {
    pub fn push(&mut self, term: Term) {
        self.0.drain(..(self.0.len() + 1).saturating_sub(MOST_TERMS));
        self.0.push(term);
    }

    /// The last frame of a term, given the last of all.
    pub fn end_of(&self, id: &[u8], last: u64) -> Option<u64> {
        let index = self.0.iter().position(|term| term.id.as_bytes() == id)?;
        Some(self.0.get(index + 1).map_or(last, |next| next.first - 1))
    }
}

/// How far the data has followed a Redis.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Bookmark {
    /// Redis's replication id, and the bytes of its stream that are applied.
    pub id: String,
    pub offset: u64,
    /// The database that the stream has selected.
    pub database: u8,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::metadata::encode;

    #[test]
    fn a_term_ends_where_the_next_begins() {
        let mut lineage = Lineage::default();
        (0..40).for_each(|n| lineage.push(Term { id: n.to_string(), first: 10 * n + 1 }));
        let ends = ["7", "8", "39"].map(|id| lineage.end_of(id.as_bytes(), 777));
        assert_eq!(ends, [None, Some(90), Some(777)]);
    }

    #[test]
    fn golden_bytes() {
        assert_eq!(encode(&Lineage(vec![Term { id: "ab".into(), first: 7 }])), b"\x01\x02ab\x07");
        assert_eq!(
            encode(&Bookmark { id: "ab".into(), offset: 9, database: 3 }),
            b"\x02ab\x09\x03"
        );
    }
}
