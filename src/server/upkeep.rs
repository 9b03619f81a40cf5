//! The threads that look after the disk: backups, `COMPACT` and `maxdisk`.

use std::sync::Arc;

use crate::dispatch::Evictor;
use crate::error::Result;
use crate::keyspace::Background;
use crate::state::Server;

pub(super) fn start(server: &Arc<Server>, background: &mut Background) -> Result<()> {
    server.keyspace.set_quota(server.settings.maxdisk, server.settings.eviction);
    let mut evictor = Evictor::new(server.clone());
    background.repeat("maxdisk", move |_| evictor.attend())?;
    let shared = server.clone();
    background.repeat("backup", move |_| {
        shared.backups.chore.attend(|| shared.back_up());
        Ok(())
    })?;
    let shared = server.clone();
    background.repeat("compact", move |keyspace| {
        shared.compactions.attend(|| keyspace.compact().map(drop));
        Ok(())
    })
}
