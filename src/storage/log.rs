//! The writing side of the log: segment files named for their first frame, appended in blocks.
//!
//! A failed write is cut off and tried again with the same frames, so a full disk is survivable.
//! A failed sync is never tried again: the kernel may have dropped the pages, and a retry would
//! lie. The frames written so far are *in doubt* until RocksDB has flushed them.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use super::backlog::Backlog;
use super::directory::sync_directory;
use crate::encoding::block::Block;
use crate::encoding::bytes::put_bytes;

const SEGMENT_SIZE: u64 = 8 << 20;
/// A buffer that one large transaction stretched past this is not kept.
const BUFFER_SIZE: usize = 1 << 20;
/// Written ahead of small blocks that are synced one by one. A sync within a file's length has no
/// metadata to write, which saves a trip through the file system's journal.
static PADDING: [u8; 256 << 10] = [0; _];

/// The segments in `directory`, oldest first.
pub(super) fn segments(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    paths.sort();
    Ok(paths)
}

pub(super) fn segment_name(first: u64) -> String {
    format!("{first:020}.log")
}

/// Empties a folder of segments, if it exists.
pub(super) fn remove_segments(directory: &Path) -> io::Result<()> {
    if !directory.exists() {
        return Ok(());
    }
    segments(directory)?.into_iter().try_for_each(fs::remove_file)?;
    sync_directory(directory)
}

/// Frames that are numbered but still only in memory.
#[derive(Debug, Default)]
pub struct Unwritten {
    frames: Vec<u8>,
    /// The sequence number of the newest frame, here or already written.
    pub last: u64,
}

impl Unwritten {
    pub fn after(last: u64) -> Self {
        Self { frames: Vec::new(), last }
    }

    pub fn push(&mut self, frame: &[u8]) {
        put_bytes(&mut self.frames, frame);
        self.last += 1;
    }

    /// Moves every frame to the end of `other`.
    pub fn drain_into(&mut self, other: &mut Self) {
        if other.frames.is_empty() {
            std::mem::swap(&mut self.frames, &mut other.frames);
        } else {
            other.frames.append(&mut self.frames);
        }
        other.last = self.last;
    }
}

pub(super) struct Segment {
    pub first: u64,
    pub size: u64,
    /// Zeros follow the blocks up to here.
    pub padded: u64,
    /// The newest frame in it or before it.
    pub last: u64,
}

#[derive(Default)]
pub(super) struct Writer {
    seed: u64,
    unwritten: Unwritten,
    pub segments: VecDeque<Segment>,
    pub backlog: Backlog,
    /// The newest segment, unless the next block is to start another.
    file: Option<Arc<File>>,
    /// Files written since they were last synced, oldest first.
    unsynced: Vec<Arc<File>>,
    /// A segment was created since the directory was last synced.
    created: bool,
    /// Part of a block may follow the newest segment's last whole one.
    torn: bool,
    /// The newest frame that a block in the log says is synced.
    witnessed: u64,
    /// After a failed sync, the newest frame that it may have lost, and its error.
    doubt: Option<(u64, String)>,
}

impl Writer {
    fn new(seed: u64, last: u64, backlog: Backlog) -> Self {
        Self {
            seed,
            unwritten: Unwritten::after(last),
            witnessed: last,
            backlog,
            ..Self::default()
        }
    }

    /// Has the next block start a segment. An empty one stays, since the next would have its name.
    fn seal(&mut self) {
        if self.segments.back().is_some_and(|newest| newest.size > 0) {
            (self.file, self.torn) = (None, false);
        }
    }
}

pub struct Log {
    pub(super) directory: PathBuf,
    pub(super) backlog_folder: PathBuf,
    pub(super) writer: Mutex<Writer>,
    /// Signalled after each block.
    pub(super) grown: Condvar,
    /// Held across a sync.
    syncer: Mutex<()>,
    pads: AtomicBool,
    written: AtomicU64,
    synced: AtomicU64,
}

impl Log {
    /// Starts an empty log after frame `last`, which RocksDB must have flushed.
    pub fn create(
        directory: PathBuf,
        backlog_folder: PathBuf,
        seed: u64,
        last: u64,
    ) -> io::Result<Self> {
        let backlog = Backlog::recover(&directory, &backlog_folder, last)?;
        remove_segments(&directory)?;
        Ok(Self {
            directory,
            backlog_folder,
            writer: Mutex::new(Writer::new(seed, last, backlog)),
            grown: Condvar::new(),
            syncer: Mutex::new(()),
            pads: AtomicBool::new(false),
            written: AtomicU64::new(last),
            synced: AtomicU64::new(last),
        })
    }

    /// Like [`Self::create`], with no backlog. Nothing is written while `meanwhile` runs.
    pub fn start_over(&self, seed: u64, last: u64, meanwhile: impl FnOnce()) -> io::Result<()> {
        let (_alone, mut writer) = (self.syncer.lock(), self.writer.lock());
        let Backlog { wanted, era, .. } = writer.backlog;
        *writer = Writer::new(seed, last, Backlog { wanted, era: era + 1, ..Backlog::default() });
        meanwhile();
        self.written.store(last, Ordering::Release);
        self.synced.store(last, Ordering::Release);
        self.grown.notify_all();
        remove_segments(&self.directory).and(remove_segments(&self.backlog_folder))
    }

    /// Says whether nearly every write will be followed by a sync.
    pub fn expect_syncs(&self, often: bool) {
        self.pads.store(often, Ordering::Relaxed);
    }

    /// The newest frame that survives the death of the process.
    pub fn written(&self) -> u64 {
        self.written.load(Ordering::Acquire)
    }

    /// The newest frame that survives a loss of power.
    pub fn synced(&self) -> u64 {
        self.synced.load(Ordering::Acquire)
    }

    pub fn size(&self) -> u64 {
        self.writer.lock().segments.iter().map(|segment| segment.size).sum()
    }

    /// Writes the frames that `collect` adds, after any that an earlier call failed to write.
    pub fn write(&self, collect: impl FnOnce(&mut Unwritten)) -> io::Result<()> {
        let mut writer = self.writer.lock();
        collect(&mut writer.unwritten);
        if writer.unwritten.frames.is_empty() { Ok(()) } else { self.write_block(&mut writer) }
    }

    /// Records the last sync in an empty block if no block has yet, so that later damage to
    /// the frames before it is not mistaken for a torn tail.
    pub fn witness(&self) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let needed = writer.witnessed < self.synced() && writer.file.is_some();
        if needed { self.write_block(&mut writer) } else { Ok(()) }
    }

    fn write_block(&self, writer: &mut Writer) -> io::Result<()> {
        let (first, synced) = (self.written() + 1, self.synced());
        let file = match &writer.file {
            Some(file) => file.clone(),
            None => self.start_segment(writer, first)?,
        };
        let segment = writer.segments.back_mut().expect("an open file is a segment");
        if writer.torn {
            file.set_len(segment.size)?;
            (&*file).seek(SeekFrom::Start(segment.size))?;
            segment.padded = 0;
        }
        let block = Block { first, synced, frames: &writer.unwritten.frames };
        writer.torn = true;
        write_all(
            &file,
            &mut [IoSlice::new(&block.head(writer.seed)), IoSlice::new(block.frames)],
        )?;
        writer.torn = false;

        segment.size += block.size() as u64;
        segment.last = writer.unwritten.last;
        let is_small = block.size() < PADDING.len() / 8;
        if is_small && segment.size > segment.padded && self.pads.load(Ordering::Relaxed) {
            // Without them the log is only slower.
            file.write_all_at(&PADDING, segment.size).ok();
            segment.padded = segment.size + PADDING.len() as u64;
        }
        if segment.size >= SEGMENT_SIZE && !block.frames.is_empty() {
            writer.file = None;
        }
        if !writer.unsynced.last().is_some_and(|newest| Arc::ptr_eq(newest, &file)) {
            writer.unsynced.push(file);
        }
        writer.witnessed = synced;
        writer.unwritten.frames.clear();
        writer.unwritten.frames.shrink_to(BUFFER_SIZE);
        self.written.store(writer.unwritten.last, Ordering::Release);
        self.grown.notify_all();
        Ok(())
    }

    fn start_segment(&self, writer: &mut Writer, first: u64) -> io::Result<Arc<File>> {
        let path = self.directory.join(segment_name(first));
        let file = Arc::new(File::create_new(path)?);
        writer.segments.push_back(Segment { first, size: 0, padded: 0, last: first - 1 });
        writer.created = true;
        Ok(writer.file.insert(file).clone())
    }

    /// Syncs all that is written. Writing goes on meanwhile.
    pub fn sync(&self) -> io::Result<()> {
        let _alone = self.syncer.lock();
        let mut writer = self.writer.lock();
        if let Some((_, message)) = &writer.doubt {
            return Err(io::Error::other(message.clone()));
        }
        let written = self.written();
        if written == self.synced() {
            return Ok(());
        }
        let (files, created) =
            (std::mem::take(&mut writer.unsynced), std::mem::take(&mut writer.created));
        drop(writer);
        files
            .iter()
            .try_for_each(|file| file.sync_data())
            .and_then(|()| if created { sync_directory(&self.directory) } else { Ok(()) })
            .inspect_err(|error| {
                let mut writer = self.writer.lock();
                writer.seal();
                writer.unsynced.clear();
                (writer.doubt, writer.created) = (Some((self.written(), error.to_string())), true);
            })?;
        self.synced.store(written, Ordering::Release);
        Ok(())
    }

    /// Whether a sync has failed, so that none can succeed before the next [`Self::trim`].
    pub fn is_in_doubt(&self) -> bool {
        self.writer.lock().doubt.is_some()
    }

    /// Ends the newest segment, so that a trim can take all that is written so far.
    pub fn seal(&self) {
        self.writer.lock().seal();
    }

    /// Deletes the segments that hold nothing after frame `flushed`, or moves them to the backlog.
    pub fn trim(&self, flushed: u64) -> io::Result<()> {
        let mut writer = self.writer.lock();
        if let Some((last, _)) = writer.doubt.take_if(|(last, _)| *last <= flushed) {
            self.synced.store(last, Ordering::Release);
        }
        let (mut done, keeps) = (Vec::new(), writer.backlog.wanted > 0);
        // An empty segment stays: its successor would have the same name.
        while let Some(segment) =
            writer.segments.pop_front_if(|it| it.last <= flushed && it.size > 0)
        {
            done.push(segment_name(segment.first));
            writer.backlog.segments.extend(keeps.then_some(segment));
        }
        if writer.segments.is_empty() {
            (writer.file, writer.torn) = (None, false);
        }
        drop(writer);
        let retire = |name| {
            let path = self.directory.join(&name);
            if !keeps {
                return fs::remove_file(path);
            }
            fs::create_dir_all(&self.backlog_folder)?;
            fs::rename(path, self.backlog_folder.join(name))
        };
        done.into_iter().map(retire).fold(Ok(()), Result::and).and_then(|()| self.prune())
    }
}

fn write_all(mut file: &File, mut parts: &mut [IoSlice]) -> io::Result<()> {
    while !parts.is_empty() {
        match file.write_vectored(parts) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut parts, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
