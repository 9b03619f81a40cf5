//! The layout of a data directory, its lock and its format version.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::encoding::FORMAT_VERSION;

const FORMAT_PREFIX: &str = "cinnabar format ";

/// A data directory that this process alone uses, for as long as the value lives.
#[derive(Debug)]
pub struct Directory {
    root: PathBuf,
    _lock: File,
}

impl Directory {
    /// Creates the directory if need be. A newer format is refused before anything changes.
    pub fn open(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let directory = Self::lock(root)?;
        stamp_format(root)?;
        if directory.staging().exists() {
            fs::remove_dir_all(directory.staging())?;
        }
        for path in [directory.log(), directory.rocksdb(), directory.staging()] {
            fs::create_dir_all(path)?;
        }
        if directory.incoming().exists() {
            let old = directory.staging().join("old");
            directory.install(&old)?;
            fs::remove_dir_all(old)?;
        }
        sync_directory(root)?;
        Ok(directory)
    }

    /// Locks a directory that exists, and changes nothing in it.
    pub fn open_for_reading(root: &Path) -> io::Result<Self> {
        check_format(root)?;
        Self::lock(root)
    }

    /// Whether a server has ever kept data there.
    pub fn is_used(root: &Path) -> bool {
        root.join("FORMAT").exists()
    }

    fn lock(root: &Path) -> io::Result<Self> {
        let path = root.join("LOCK");
        let lock = File::options().create(true).append(true).open(&path);
        let lock = lock.or_else(|error| File::open(&path).or(Err(error)))?;
        try_lock(&lock, "it is already in use by another server")?;
        Ok(Self { root: fs::canonicalize(root)?, _lock: lock })
    }

    /// Takes back what [`Self::open`] made, unless the directory has data.
    pub fn discard(self) {
        fs::remove_dir_all(self.staging()).ok();
        if fs::remove_dir(self.rocksdb()).and_then(|()| fs::remove_dir(self.log())).is_ok() {
            ["FORMAT", "LOCK"].iter().for_each(|name| drop(fs::remove_file(self.root.join(name))));
        }
    }

    /// Removes what [`Self::open`] and a server make, and nothing else.
    pub fn erase(root: &Path) -> io::Result<()> {
        let _lock = Self::open(root)?;
        ["log", "rocksdb", "staging"]
            .iter()
            .try_for_each(|it| fs::remove_dir_all(root.join(it)))?;
        ["FORMAT", "LOCK"].iter().try_for_each(|name| fs::remove_file(root.join(name)))
    }

    /// Decides that a folder of synced files is to be RocksDB's. If the process dies before
    /// [`Self::install`] has made it so, the next start does.
    pub fn accept(&self, files: &Path) -> io::Result<()> {
        sync_directory(files)?;
        fs::rename(files, self.incoming())
    }

    /// Drops the log, and moves RocksDB's present folder to `old`. RocksDB must be closed.
    pub fn install(&self, old: &Path) -> io::Result<()> {
        sync_directory(&self.root)?;
        self.forget_log()?;
        fs::rename(self.rocksdb(), old)?;
        fs::rename(self.incoming(), self.rocksdb())?;
        sync_directory(&self.root)
    }

    fn incoming(&self) -> PathBuf {
        self.root.join("incoming")
    }

    /// It exists only while flushed segments are kept for replicas.
    pub fn backlog(&self) -> PathBuf {
        self.root.join("backlog")
    }

    /// Deletes every segment, so that no replica is sent one.
    pub fn forget_log(&self) -> io::Result<()> {
        super::log::remove_segments(&self.log())?;
        super::log::remove_segments(&self.backlog())
    }

    pub fn log(&self) -> PathBuf {
        self.root.join("log")
    }

    pub fn has_log(&self) -> io::Result<bool> {
        Ok(self.log().exists() && !super::log::segments(&self.log())?.is_empty())
    }

    pub fn rocksdb(&self) -> PathBuf {
        Self::rocksdb_in(&self.root)
    }

    pub fn rocksdb_in(root: &Path) -> PathBuf {
        root.join("rocksdb")
    }

    /// Holds files that mean nothing after a restart: tables being built and spilled replies.
    pub fn staging(&self) -> PathBuf {
        self.root.join("staging")
    }
}

/// Fails with `complaint` if another holds the lock.
pub(super) fn try_lock(file: &File, complaint: &str) -> io::Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other(complaint),
        TryLockError::Error(error) => error,
    })
}

/// Gives a directory this release's format if it has none, and fails if it has another.
pub(super) fn stamp_format(root: &Path) -> io::Result<()> {
    let path = root.join("FORMAT");
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(root)?;
        writeln!(file, "{FORMAT_PREFIX}{FORMAT_VERSION}")?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
    }
    check_format(root)
}

pub(super) fn check_format(root: &Path) -> io::Result<()> {
    let text = fs::read_to_string(root.join("FORMAT")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("it does not exist, or has no FORMAT file"),
        _ => error,
    })?;
    match text.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
        Some(FORMAT_VERSION) => Ok(()),
        Some(version) if version > FORMAT_VERSION => Err(io::Error::other(format!(
            "it is in format {version}, which is newer than this release's format \
             {FORMAT_VERSION}; run a newer Cinnabar"
        ))),
        _ => Err(io::Error::other("its FORMAT file does not name a Cinnabar format")),
    }
}

/// Makes the creation and removal of the directory's files durable.
pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
