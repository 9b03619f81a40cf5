//! Building a sorted set from its members, in any order.

use std::mem;

use super::spread::{LEAF_MEMBERS, fence_between};
use crate::encoding::header::{Header, Kind, Shape};
use crate::encoding::keys::{KeyBuffer, Space, hashed_member};
use crate::encoding::rdb::DUPLICATE;
use crate::encoding::score;
use crate::encoding::sorted_set::{self as layout, Members, encode_score};
use crate::error::Result;
use crate::keyspace::{Packing, Sorter};
use crate::types::bulk::{Site, Value, check_distinct};
use crate::types::tree::{self, Entry};

pub struct Builder<'s> {
    site: &'s mut dyn Site,
    header: Header,
    /// The members as they came, until it is spread.
    packed: Vec<u8>,
    /// After that, the records of [`Space::Scores`].
    order: Option<Sorter>,
}

impl<'s> Builder<'s> {
    pub fn new(site: &'s mut dyn Site) -> Self {
        Self::with_shape(site, Shape::Compact)
    }

    /// The set has this shape, unless it outgrows it.
    pub fn with_shape(site: &'s mut dyn Site, shape: Shape) -> Self {
        let header = Header { shape, ..Header::new(Kind::SortedSet) };
        Self { site, header, packed: Vec::new(), order: None }
    }

    #[inline]
    pub fn add(&mut self, member: &[u8], score: f64) -> Result<()> {
        self.header.length += 1;
        let (rules, end) = (self.site.rules(), self.packed.len());
        let is_many = self.header.length > rules.most(Packing::SortedSetEntries);
        if is_many || member.len() as u64 > rules.most(Packing::SortedSetValue) {
            self.header.shape = Shape::General;
        }
        if self.order.is_some() {
            return self.put(member, score);
        } else if is_many || end + layout::packed_size(member) > rules.packed_limit() {
            self.order = Some(rules.sorter());
            let earlier = mem::take(&mut self.packed);
            Members::new(&earlier).try_for_each(|each| self.put(each.member, each.score))?;
            return self.put(member, score);
        }
        layout::insert(&mut self.packed, end, member, score);
        Ok(())
    }

    #[inline]
    fn put(&mut self, member: &[u8], score: f64) -> Result<()> {
        let hashed = hashed_member(self.site.rules().seed(), member);
        self.site.put(Space::Members, &hashed, &encode_score(score))?;
        if let Some(order) = &mut self.order {
            order.push(&[&score::key(score, member)], Some(score::sign(score)))?;
        }
        Ok(())
    }

    /// `None` if there are no members.
    pub fn finish(self) -> Result<Option<Value>> {
        let Self { site, mut header, packed, order } = self;
        let payload = match order {
            Some(order) => {
                header.object = Some(site.object()?);
                store_order(site, order)?
            }
            None => in_order(&packed, header.shape)?,
        };
        Ok((header.length > 0).then_some(Value { header, payload }))
    }
}

fn in_order(packed: &[u8], shape: Shape) -> Result<Vec<u8>> {
    let mut members: Vec<_> = Members::new(packed).collect();
    check_distinct(members.iter().map(|each| each.member))?;
    members.sort_unstable_by_key(|each| (score::ordered(each.score), each.member));
    let mut payload = Vec::with_capacity(packed.len());
    for each in members {
        let end = payload.len();
        layout::insert(&mut payload, end, each.member, super::as_stored(shape, each.score));
    }
    Ok(payload)
}

/// Stores the members by score under their tree, and returns the payload.
fn store_order(site: &mut dyn Site, order: Sorter) -> Result<Vec<u8>> {
    let (mut order, mut tree) = (order.finish()?, tree::Builder::default());
    let (mut lowest, mut latest, mut fence, mut count) = (None, Vec::new(), KeyBuffer::new(), 0);
    while let Some((place, sign)) = order.read()? {
        (place != latest).ok_or(DUPLICATE)?;
        if count == LEAF_MEMBERS {
            tree.push(site, Entry { count: mem::take(&mut count), child: 0, fence: &fence })?;
            fence = fence_between(&latest, place).into();
        }
        site.put(Space::Scores, place, sign.unwrap_or_default())?;
        lowest.get_or_insert_with(|| KeyBuffer::from(layout::abridge(place)));
        place.clone_into(&mut latest);
        count += 1;
    }
    tree.push(site, Entry { count, child: 0, fence: &fence })?;
    let mut payload = tree.finish(site)?;
    layout::set_extremes(&mut payload, [&lowest.unwrap_or_default(), &latest]);
    Ok(payload)
}
