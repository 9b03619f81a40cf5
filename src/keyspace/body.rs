//! What the hot tier holds of one spread value: a map for each space that has been used.

use super::Epoch;
use super::budget::Budget;
use super::eviction::Quota;
use super::map::{Capture, Map};
use crate::encoding::keys::{Object, Space};

/// One map's changes in a frozen epoch.
pub(super) struct Section {
    pub object: Object,
    pub space: Space,
    pub changes: Capture,
}

impl Section {
    pub fn size(&self) -> usize {
        self.changes.puts.size() + self.changes.deletes.size()
    }
}

pub(super) struct Body {
    pub object: Object,
    /// The epoch that made the object, or 0 if it was found on disk.
    pub born: Epoch,
    /// The epoch of the changes that are yet to be captured, if there are any.
    pub changed: Option<Epoch>,
    maps: Vec<(Space, Map)>,
    /// The map that eviction has reached.
    hand: usize,
}

impl Body {
    pub fn new(object: Object, born: Epoch) -> Box<Self> {
        Box::new(Self { object, born, changed: None, maps: Vec::new(), hand: 0 })
    }

    #[inline]
    pub fn map(&mut self, space: Space) -> &mut Map {
        let index = self.maps.iter().position(|(it, _)| *it == space);
        let index = index.unwrap_or_else(|| self.add_map(space));
        &mut self.maps[index].1
    }

    #[cold]
    fn add_map(&mut self, space: Space) -> usize {
        self.maps.reserve_exact(1);
        self.maps.push((space, Map::new(space, self.born != 0)));
        self.maps.len() - 1
    }

    pub fn existing_map(&self, space: Space) -> Option<&Map> {
        self.maps.iter().find(|(it, _)| *it == space).map(|(_, map)| map)
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.maps.iter().map(|(_, map)| map.memory()).sum::<usize>()
    }

    pub fn dirty(&self) -> usize {
        self.maps.iter().map(|(_, map)| map.dirty()).sum()
    }

    pub fn capture(&mut self) -> Vec<Section> {
        let Some(epoch) = self.changed.take() else { return Vec::new() };
        let object = self.object;
        let maps = self.maps.iter_mut();
        maps.map(|(space, map)| Section { object, space: *space, changes: map.capture(epoch) })
            .filter(|section| section.size() > 0)
            .collect()
    }

    /// For when every change since the last capture has been undone.
    pub fn forget_changes(&mut self) {
        self.changed = None;
        self.maps.iter_mut().for_each(|(_, map)| drop(map.forget_changes()));
    }

    /// Evicts until the quota is spent. Returns true if it finished a round instead.
    pub fn evict(&mut self, applied: Epoch, quota: &mut Quota, budget: &Budget) -> bool {
        while let Some((_, map)) = self.maps.get_mut(self.hand) {
            if !map.evict(applied, quota, budget) {
                return false;
            }
            self.hand += 1;
        }
        self.hand = 0;
        true
    }
}
