//! The file in the data directory that says which node this is.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::store::encode;
use crate::encoding::history::random_id;
use crate::settings::replace_file;
use crate::state::cluster::Map;

#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    pub id: String,
    /// The last that the node went by.
    map: Map,
    #[serde(skip)]
    path: PathBuf,
}

impl Identity {
    pub fn open(directory: &Path) -> Result<Self, String> {
        let path = directory.join("NODE");
        let unreadable =
            |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
        match fs::read(&path) {
            Ok(bytes) => {
                let stored: Self = serde_json::from_slice(&bytes).map_err(|it| unreadable(&it))?;
                Ok(Self { path, ..stored })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let identity = Self { id: random_id(), map: Map::default(), path };
                identity.save().map(|()| identity)
            }
            Err(error) => Err(unreadable(&error)),
        }
    }

    fn save(&self) -> Result<(), String> {
        replace_file(&self.path, &encode(self))
            .map_err(|error| format!("cannot write {}: {error}", self.path.display()))
    }

    /// Refuses a map from before the last, or another cluster's. The node would delete the keys
    /// that it has been given since.
    pub fn check(&self, map: &Map) -> Result<(), String> {
        let (seen, is_member) = (self.map.version, self.map.find(&self.id).is_some());
        if is_member && (map.seed != self.map.seed || map.version < seen) {
            return Err(format!(
                "etcd has lost version {seen} of the map, which this node has in its file NODE"
            ));
        }
        Ok(())
    }

    /// A full disk must not keep a node from going by the map, so a failure is only logged.
    pub fn remember(&mut self, map: &Map) {
        if self.map != *map {
            self.map = map.clone();
            self.save().unwrap_or_else(|text| tracing::warn!("{text}"));
        }
    }
}
