//! Strings against a `Vec<u8>`, across every size at which their layout changes.

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::encoding::chunk::SIZE;
use crate::encoding::keys::Space;
use crate::keyspace::Span;
use crate::keyspace::testing::Fixture;

/// Zeros a third of the time, so that chunks come and go.
fn random_bytes(rng: &mut Rng, sizes: &[usize]) -> Vec<u8> {
    let longest = sizes[rng.usize(..sizes.len())];
    let mut bytes = vec![0; rng.usize(longest / 2..=longest)];
    if rng.u8(..3) > 0 {
        rng.fill(&mut bytes);
    }
    bytes
}

fn check(txn: &mut Txn, model: &[u8], range: Range<usize>) -> Result<()> {
    let key = txn.lock(b"s")?;
    let mut string = StringValue::open(txn, key)?;
    let mut part = Vec::new();
    string.read(range.clone(), |piece| part.extend_from_slice(piece))?;
    assert!(part == model[range]);
    assert!(string.equals(model)?);
    assert_eq!(string.digest()?, xxh3_64(model));
    if string.chunked_length().is_some() {
        let needed = model.chunks(SIZE).filter(|chunk| chunk.iter().any(|&byte| byte != 0));
        assert_eq!(txn.count(key, Space::Chunks, Span::ALL)?, needed.count() as u64);
    }
    Ok(())
}

fn follow_the_model(seed: u64, steps: usize, sizes: &[usize]) {
    let fixture = Fixture::new();
    let mut rng = Rng::with_seed(seed);
    let mut model = Vec::new();
    for step in 0..steps {
        let bytes = random_bytes(&mut rng, sizes);
        let replaces = step % 8 == 0;
        let offset = match rng.u8(..3) {
            _ if replaces => 0,
            0 => model.len(),
            _ => rng.usize(..model.len() + 2 * SIZE),
        };
        let end = offset + bytes.len();
        model.resize(if replaces { end } else { end.max(model.len()) }, 0);
        model[offset..end].copy_from_slice(&bytes);
        let edit = |txn: &mut Txn| {
            let key = txn.lock(b"s")?;
            if replaces {
                Staged::new(txn, &bytes)?.publish(txn, key, None);
            } else {
                assert_eq!(StringValue::open(txn, key)?.write(offset, &bytes)?, model.len());
            }
            Ok(())
        };
        // With megabytes of changes, an edit waits for a write-back.
        if model.len() > LARGE_EDIT {
            fixture.while_writing_back(edit)
        } else {
            fixture.run(edit)
        }
        if rng.u8(..10) == 0 {
            fixture.chill();
        }
        let start = rng.usize(..=model.len());
        let range = start..rng.usize(start..=model.len());
        fixture.run(|txn| check(txn, &model, range.clone()));
    }
}

#[test]
fn edits_match_a_model() {
    follow_the_model(1, 400, &[2, 100, SIZE, 3 * SIZE, 2 * INLINE_WHOLE]);
}

#[test]
fn large_edits_match_a_model() {
    follow_the_model(2, 10, &[100, 3 * LARGE_EDIT]);
}
