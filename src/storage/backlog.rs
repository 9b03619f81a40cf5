//! The log as replicas read it.
//!
//! While a backlog is wanted, a segment that RocksDB has flushed moves to a folder of its own
//! instead of being deleted. Recovery never reads that folder, so its size costs no time.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use super::log::{Log, Segment, Writer, segment_name, segments};

/// The flushed segments that are kept.
#[derive(Default)]
pub(super) struct Backlog {
    pub segments: VecDeque<Segment>,
    /// It keeps this many bytes, and up to a segment more.
    pub wanted: u64,
    /// Counts the times that the log has started over.
    pub era: u64,
}

/// A reader's place in the log.
pub struct Cursor {
    era: u64,
    /// The first frame of its segment, which may not exist yet.
    segment: u64,
    offset: u64,
    file: Option<File>,
}

impl Backlog {
    /// Takes over the segments of a log that ends with frame `last`, if there was a backlog.
    pub fn recover(log: &Path, folder: &Path, last: u64) -> io::Result<Self> {
        if !folder.exists() {
            return Ok(Self::default());
        }
        for path in segments(log)? {
            fs::rename(&path, folder.join(path.file_name().unwrap_or_default()))?;
        }
        let mut backlog = Self { wanted: u64::MAX, ..Self::default() };
        let mut end = last;
        for path in segments(folder)?.into_iter().rev() {
            match path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()) {
                Some(first @ 1..) if first <= end => {
                    let size = fs::metadata(path)?.len();
                    backlog.segments.push_front(Segment { first, size, padded: 0, last: end });
                    end = first - 1;
                }
                _ => fs::remove_file(path)?,
            }
        }
        Ok(backlog)
    }

    fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }
}

impl Writer {
    fn readable(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.backlog.segments.iter().chain(&self.segments)
    }
}

impl Log {
    /// Says how many bytes of flushed log to keep.
    pub fn want_backlog(&self, bytes: u64) {
        self.writer.lock().backlog.wanted = bytes;
    }

    pub fn has_backlog(&self) -> bool {
        self.writer.lock().backlog.wanted > 0
    }

    /// The oldest frame that can be read, and the bytes from there on.
    pub fn extent(&self) -> (u64, u64) {
        let writer = self.writer.lock();
        let first = writer.readable().next().map_or(self.written() + 1, |oldest| oldest.first);
        (first, writer.readable().map(|segment| segment.size).sum())
    }

    /// Deletes the segments that are not wanted. Not while a trim is running.
    pub fn prune(&self) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let (backlog, mut unwanted) = (&mut writer.backlog, Vec::new());
        let (mut size, wanted) = (backlog.size(), backlog.wanted);
        while let Some(oldest) = backlog.segments.pop_front_if(|it| size - it.size >= wanted) {
            size -= oldest.size;
            unwanted.push(self.backlog_folder.join(segment_name(oldest.first)));
        }
        drop(writer);
        if wanted == 0 && !unwanted.is_empty() {
            return fs::remove_dir_all(&self.backlog_folder);
        }
        unwanted.into_iter().map(fs::remove_file).fold(Ok(()), Result::and)
    }

    /// A place at or before frame `wanted`, which is written or the next to be. `None` if the log
    /// no longer has it.
    pub fn cursor(&self, wanted: u64) -> Option<Cursor> {
        let writer = self.writer.lock();
        let is_next = wanted == self.written() + 1;
        let (segment, offset) = match writer.readable().rfind(|it| it.first <= wanted) {
            Some(newest) if is_next => (newest.first, newest.size),
            Some(segment) if wanted <= segment.last => (segment.first, 0),
            None if is_next => (wanted, 0),
            _ => return None,
        };
        Some(Cursor { era: writer.backlog.era, segment, offset, file: None })
    }

    /// Appends up to `most` bytes of blocks and padding, and waits a while if there are none.
    pub fn read(
        &self,
        cursor: &mut Cursor,
        output: &mut Vec<u8>,
        most: usize,
        patience: Duration,
    ) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let mut unread = self.advance(&writer, cursor)?;
        if unread == 0 {
            self.grown.wait_for(&mut writer, patience);
            unread = self.advance(&writer, cursor)?;
        }
        drop(writer);
        if unread == 0 {
            return Ok(());
        }
        let name = segment_name(cursor.segment);
        let file = match &cursor.file {
            Some(file) => file,
            // In this order, a segment that is being moved is found.
            None => cursor.file.insert(
                File::open(self.directory.join(&name))
                    .or_else(|_| File::open(self.backlog_folder.join(&name)))?,
            ),
        };
        let (start, length) = (output.len(), unread.min(most as u64));
        output.resize(start + length as usize, 0);
        file.read_exact_at(&mut output[start..], cursor.offset)?;
        cursor.offset += length;
        Ok(())
    }

    /// Leaves a segment that has been read to its end. Returns the bytes that can be read next.
    fn advance(&self, writer: &Writer, cursor: &mut Cursor) -> io::Result<u64> {
        if cursor.era != writer.backlog.era {
            return Err(io::Error::other("this server's data has been replaced"));
        }
        let mut next = None;
        for segment in writer.readable().rev() {
            if segment.first != cursor.segment {
                next = Some(segment);
            } else if let Some(next) = next.filter(|_| cursor.offset == segment.size) {
                (cursor.segment, cursor.offset, cursor.file) = (next.first, 0, None);
                return Ok(next.size);
            } else {
                return Ok(segment.size - cursor.offset);
            }
        }
        let behind = || io::Error::other("it is further behind than repl-backlog-size");
        (cursor.segment > self.written()).then_some(0).ok_or_else(behind)
    }
}
