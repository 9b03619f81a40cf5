//! Reading an RDB snapshot into a [`Loader`].

use std::cell::Cell;
use std::collections::BTreeSet;

use super::internal::check_library;
use crate::commands::LIBRARIES_KEY;
use crate::encoding::header::{Deadline, Kind};
use crate::encoding::history::Bookmark;
use crate::encoding::keys::{DatabaseId, Object, ObjectId, SYSTEM, Space, quoted};
use crate::encoding::metadata::DATABASES;
use crate::encoding::rdb::{Item, Snapshot, Tag};
use crate::error::{Error, Result};
use crate::keyspace::{Loader, Txn};
use crate::scripting::Libraries;
use crate::state::Server;
use crate::types::bulk::Site;
use crate::types::members;
use crate::types::rdb::{self, Loaded};

/// Can be read while the import runs.
#[derive(Default)]
pub struct ImportTally {
    pub keys: Cell<u64>,
    pub expired: Cell<u64>,
}

pub struct Import<'a> {
    server: &'a Server,
    /// It never runs a command, and its clock stands at the start.
    rules: Txn,
    loader: Loader,
    pub libraries: Libraries,
    /// The modules that keep something outside of keys, which is left out.
    pub modules: BTreeSet<String>,
    tally: &'a ImportTally,
}

impl<'a> Import<'a> {
    /// With a `bookmark` it is the start of a migration, and keeps what has expired.
    pub fn new(
        server: &'a Server,
        bookmark: Option<&Bookmark>,
        tally: &'a ImportTally,
    ) -> Result<Self> {
        let loader = Loader::new(server.keyspace.clone(), bookmark)?;
        let mut rules = Txn::new(server.keyspace.clone());
        rules.is_migration = bookmark.is_some();
        Ok(Self {
            server,
            rules,
            loader,
            libraries: Libraries::default(),
            modules: BTreeSet::new(),
            tally,
        })
    }

    pub fn finds_data(&self) -> Result<bool> {
        let has_keys = self.server.keyspace.key_count() > 0;
        Ok(has_keys || self.loader.system_header(LIBRARIES_KEY)?.is_some())
    }

    /// Reads to the end of the snapshot. An error says where it was met.
    pub fn read(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let at = |snapshot: &Snapshot, within: &str, error: Error| {
            let text = format!("at offset {}{within}: {error}", snapshot.input.offset());
            if let Error::Storage(_) = error {
                Error::Storage(text.into())
            } else {
                Error::reply(text)
            }
        };
        while let Some(item) = snapshot.read().map_err(|error| at(snapshot, "", error))? {
            match item {
                Item::Key { database, tag, deadline } => {
                    self.key(snapshot, database, tag, deadline).map_err(|error| {
                        let (name, kind) = (quoted(&snapshot.name), tag.name());
                        at(
                            snapshot,
                            &format!(", in the key {name} ({kind}, database {database})"),
                            error,
                        )
                    })?;
                }
                Item::Library(code) => check_library(self.server, &mut self.libraries, &code)
                    .map_err(|error| at(snapshot, ", in a function library", error))?,
                Item::ModuleState(name) if self.modules.len() < 100 => {
                    _ = self.modules.insert(name)
                }
                Item::ModuleState(_) => {}
            }
        }
        Ok(())
    }

    fn key(
        &mut self,
        snapshot: &mut Snapshot,
        index: u64,
        tag: Tag,
        deadline: Option<u64>,
    ) -> Result<()> {
        let Self { rules, loader, tally, .. } = self;
        let too_high = || Error::reply(format!("Cinnabar has only {DATABASES} databases"));
        let (name, database) = (&snapshot.name[..], loader.database(index).ok_or_else(too_high)?);
        let is_wanted = deadline.is_none_or(|time| time >= rules.horizon());
        let mut site = Plot { rules, loader, database, name, object: None, is_wanted };
        match rdb::load(&mut snapshot.input, tag, &mut site)? {
            Loaded::Value(mut value) if is_wanted => {
                value.header.deadline = deadline.map(|time| Deadline { time, late: false });
                loader.put_key(database, name, value.header, &value.payload)?;
                tally.keys.update(|count| count + 1);
            }
            _ => tally.expired.update(|count| count + 1),
        }
        Ok(())
    }

    /// Adds the libraries, after which the loader has everything.
    pub fn into_loader(self) -> Result<Loader> {
        let Self { rules, mut loader, libraries, .. } = self;
        let (rules, name) = (&rules, LIBRARIES_KEY);
        let mut site = Plot {
            rules,
            loader: &mut loader,
            database: SYSTEM,
            name,
            object: None,
            is_wanted: true,
        };
        let mut hash = members::Builder::new(&mut site, Kind::Hash);
        libraries.iter().try_for_each(|it| hash.add(it.name.as_bytes(), &it.code, None))?;
        let hash = hash.finish()?;
        loader.set_system_key(name, hash.as_ref().map(|it| (it.header, &it.payload[..])))?;
        Ok(loader)
    }
}

/// The site of one key's value.
struct Plot<'a> {
    rules: &'a Txn,
    loader: &'a mut Loader,
    database: DatabaseId,
    name: &'a [u8],
    object: Option<Object>,
    /// False for a key that has expired, whose value is only read past.
    is_wanted: bool,
}

impl Site for Plot<'_> {
    fn rules(&self) -> &Txn {
        self.rules
    }

    fn object(&mut self) -> Result<ObjectId> {
        if self.object.is_none() && self.is_wanted {
            self.object = Some(self.loader.allocate(self.database, self.name)?);
        }
        Ok(self.object.map_or(0, |object| object.id))
    }

    fn put(&mut self, space: Space, member: &[u8], value: &[u8]) -> Result<()> {
        self.object()?;
        self.object.map_or(Ok(()), |object| self.loader.put(object, space, member, value))
    }
}
