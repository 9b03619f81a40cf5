//! Sorts any number of records by key, in bounded memory.
//!
//! Records gather in a buffer. A full buffer is sorted and written to a *run*, an unnamed file,
//! perhaps on another thread while the next fills. Reading merges the runs and the last buffer.
//! Whenever [`FAN_IN`] runs have been through as many merges, they become one, so few files are
//! ever open.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use prefetch_index::prefetch_index;

use crate::courtesy;

const FAN_IN: usize = if cfg!(test) { 3 } else { 64 };
/// Small buffers are quicker to fill and sort, so they grow from this only as the runs add up.
const FIRST_BUFFER: usize = 8 << 20;
const FILE_BUFFER: usize = 32 << 10;
/// A record starts with the lengths of its key and its value, a `u32` each.
const LENGTHS: usize = 8;
const DELETED: u32 = u32::MAX;

/// A key, and its value unless it is to be deleted.
pub type Record<'a> = (&'a [u8], Option<&'a [u8]>);

fn lengths(record: &[u8]) -> (usize, Option<usize>) {
    let [key, value] = [0, 1].map(|index| u32::from_le_bytes(record.as_chunks().0[index]));
    (key as usize, (value != DELETED).then_some(value as usize))
}

/// The bytes of the record that `bytes` start with.
fn size(bytes: &[u8]) -> usize {
    let (key, value) = lengths(bytes);
    LENGTHS + key + value.unwrap_or(0)
}

fn decode(bytes: &[u8]) -> Record<'_> {
    let (key, value) = lengths(bytes);
    let (key, rest) = bytes[LENGTHS..].split_at(key);
    (key, value.map(|length| &rest[..length]))
}

/// The start of a key, which decides most comparisons: it reaches to the hash of a member.
type Lead = (u64, u64, u64);

#[inline]
fn lead(key: &[u8]) -> Lead {
    let (mut padded, length) = ([[0; 8]; 3], key.len().min(24));
    padded.as_flattened_mut()[..length].copy_from_slice(&key[..length]);
    padded.map(u64::from_be_bytes).into()
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    /// Each record's lead and offset.
    index: Vec<(Lead, usize)>,
}

impl Buffer {
    fn sort(&mut self) {
        let key = |start: usize| decode(&self.bytes[start..]).0;
        courtesy::sort(&mut self.index, |a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
    }

    /// Records are asked for in the order of their ranks, and lie all over the buffer.
    fn record(&self, rank: usize) -> Option<&[u8]> {
        if let Some(&(_, later)) = self.index.get(rank + 8) {
            [0, 64].into_iter().for_each(|line| prefetch_index(&self.bytes, later + line));
        }
        let bytes = &self.bytes[self.index.get(rank)?.1..];
        Some(&bytes[..size(bytes)])
    }
}

/// All of a sorter that its other thread works on.
#[derive(Default)]
struct Store {
    /// Each with the number of merges that it has been through, which never rises towards the end.
    runs: Vec<(u32, File)>,
    spare: Buffer,
}

impl Store {
    fn add(mut self, mut buffer: Buffer, directory: &Path) -> io::Result<Self> {
        buffer.sort();
        let records = (0..).map_while(|rank| buffer.record(rank));
        let mut records = records.inspect(|record| courtesy::step_over(record.len()));
        let run = write_run(directory, |file| records.try_for_each(|it| file.write_all(it)))?;
        self.runs.push((0, run));
        while let Some(first) = self.runs.len().checked_sub(FAN_IN)
            && let merges = self.runs[first].0
            && self.runs.last().is_some_and(|last| last.0 == merges)
        {
            let mut sorted = Sorted::new(self.runs.split_off(first), Buffer::default())?;
            let run = write_run(directory, |file| {
                while let Some(record) = sorted.advance()? {
                    courtesy::step_over(record.len());
                    file.write_all(record)?;
                }
                Ok(())
            })?;
            self.runs.push((merges + 1, run));
        }
        buffer.bytes.clear();
        buffer.index.clear();
        Ok(Self { spare: buffer, ..self })
    }
}

fn write_run(
    directory: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<File> {
    let mut file = BufWriter::with_capacity(8 * FILE_BUFFER, tempfile::tempfile_in(directory)?);
    fill(&mut file)?;
    let mut file = file.into_inner()?;
    file.rewind().map(|()| file)
}

pub struct Sorter {
    directory: PathBuf,
    buffer_size: usize,
    largest_buffer: usize,
    buffer: Buffer,
    has_helper: bool,
    /// Empty while the other thread has it.
    store: Store,
    storing: Option<JoinHandle<io::Result<Store>>>,
    total: u64,
}

impl Sorter {
    /// It takes about `memory` bytes, and keeps its files in `directory`. A helper is a second thread.
    pub fn new(directory: PathBuf, memory: usize, has_helper: bool) -> Self {
        let (buffer, largest_buffer) = (Buffer::default(), memory / 2);
        let buffer_size = FIRST_BUFFER.min(largest_buffer);
        let (store, storing) = (Store::default(), None);
        Self {
            directory,
            buffer_size,
            largest_buffer,
            buffer,
            has_helper,
            store,
            storing,
            total: 0,
        }
    }

    /// Each part must be shorter than 4 GB. The key is the concatenation of `key`.
    #[inline]
    pub fn push(&mut self, key: &[&[u8]], value: Option<&[u8]>) -> io::Result<()> {
        let Buffer { bytes, index } = &mut self.buffer;
        let (start, length) = (bytes.len(), key.iter().map(|part| part.len()).sum::<usize>());
        let lengths = [length as u32, value.map_or(DELETED, |value| value.len() as u32)];
        bytes.extend_from_slice(lengths.map(u32::to_le_bytes).as_flattened());
        key.iter().for_each(|part| bytes.extend_from_slice(part));
        index.push((lead(&bytes[start + LENGTHS..]), start));
        bytes.extend_from_slice(value.unwrap_or_default());
        self.total += (bytes.len() - start) as u64;
        if bytes.len() + size_of_val(&index[..]) < self.buffer_size { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> io::Result<()> {
        let (mut store, directory) = (self.store()?, self.directory.clone());
        let full = mem::replace(&mut self.buffer, mem::take(&mut store.spare));
        self.buffer_size = (self.total as usize / 16).clamp(self.buffer_size, self.largest_buffer);
        let add = move || store.add(full, &directory);
        if self.has_helper {
            self.storing = Some(thread::Builder::new().name("sort".into()).spawn(add)?);
        } else {
            self.store = add()?;
        }
        Ok(())
    }

    fn store(&mut self) -> io::Result<Store> {
        let Some(thread) = self.storing.take() else { return Ok(mem::take(&mut self.store)) };
        thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    /// Roughly the bytes of all its records.
    pub fn size(&self) -> u64 {
        self.total
    }

    /// Roughly the memory that it takes.
    pub fn memory(&self) -> usize {
        2 * self.buffer_size.min(self.total as usize)
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        self.buffer.sort();
        Sorted::new(self.store()?.runs, self.buffer)
    }
}

enum Source {
    Run(BufReader<File>),
    Memory(Buffer, usize),
}

/// A source, and a copy of its least record.
struct Head {
    lead: Lead,
    record: Vec<u8>,
    source: Source,
}

impl Head {
    /// Returns false at the end of the source.
    #[inline]
    fn advance(&mut self) -> io::Result<bool> {
        match &mut self.source {
            Source::Memory(buffer, rank) => {
                let Some(record) = buffer.record(*rank) else { return Ok(false) };
                record.clone_into(&mut self.record);
                *rank += 1;
            }
            Source::Run(file) => {
                if file.fill_buf()?.is_empty() {
                    return Ok(false);
                }
                self.record.resize(self.record.len().max(LENGTHS), 0);
                file.read_exact(&mut self.record[..LENGTHS])?;
                self.record.resize(size(&self.record), 0);
                file.read_exact(&mut self.record[LENGTHS..])?;
            }
        }
        // One large record must not leave its size behind in every head.
        self.record.shrink_to(FILE_BUFFER);
        self.lead = lead(decode(&self.record).0);
        Ok(true)
    }
}

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.lead.cmp(&other.lead).then_with(|| decode(&self.record).0.cmp(decode(&other.record).0))
    }
}

impl PartialOrd for Head {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

/// The records in order. Those with equal keys are all there, in no order.
pub struct Sorted {
    heads: BinaryHeap<Reverse<Box<Head>>>,
    /// The least head's record has been given out.
    started: bool,
}

impl Sorted {
    fn new(runs: Vec<(u32, File)>, last: Buffer) -> io::Result<Self> {
        let runs = runs.into_iter().map(|(_, file)| BufReader::with_capacity(FILE_BUFFER, file));
        let mut heads = BinaryHeap::new();
        for source in runs.map(Source::Run).chain([Source::Memory(last, 0)]) {
            let mut head = Box::new(Head { lead: Lead::default(), record: Vec::new(), source });
            if head.advance()? {
                heads.push(Reverse(head));
            }
        }
        Ok(Self { heads, started: false })
    }

    #[inline]
    fn advance(&mut self) -> io::Result<Option<&[u8]>> {
        if mem::replace(&mut self.started, true)
            && let Some(mut least) = self.heads.peek_mut()
            && !least.0.advance()?
        {
            PeekMut::pop(least);
        }
        Ok(self.heads.peek().map(|least| &least.0.record[..]))
    }

    #[inline]
    pub fn read(&mut self) -> io::Result<Option<Record<'_>>> {
        Ok(self.advance()?.map(decode))
    }

    /// Replaces `stretch` by the next records, about `bytes` of them.
    pub fn read_stretch(&mut self, stretch: &mut Stretch, bytes: usize) -> io::Result<()> {
        stretch.0.clear();
        while stretch.0.len() < bytes
            && let Some(record) = self.advance()?
        {
            stretch.0.extend_from_slice(record);
        }
        Ok(())
    }
}

/// Neighbouring records.
#[derive(Default)]
pub struct Stretch(Vec<u8>);

impl Stretch {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            rest.first().and_then(|_| rest.split_off(..size(rest))).map(decode)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_in_order_through_several_merges() -> io::Result<()> {
        [false, true].into_iter().try_for_each(sort_and_compare)
    }

    fn sort_and_compare(has_helper: bool) -> io::Result<()> {
        let (directory, mut random) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
        let (mut sorter, mut expected) =
            (Sorter::new(directory.path().into(), 4096, has_helper), Vec::new());
        for _ in 0..2000 {
            // Many keys differ only after their leads, or by zeros at their ends.
            let mut key = vec![7; random.usize(..2) * 23];
            key.extend((0..random.usize(..6)).map(|_| random.u8(..3)));
            let value = (key.len() != 2).then(|| key.repeat(2));
            sorter.push(&[&key], value.as_deref())?;
            expected.push((key, value));
        }
        expected.sort();
        let mut sorted = sorter.finish()?;
        for (key, value) in &expected {
            assert_eq!(sorted.read()?, Some((&key[..], value.as_deref())));
        }
        assert_eq!(sorted.read()?, None);
        Ok(())
    }
}
