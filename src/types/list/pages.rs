//! The pages of a list, and the only code that knows whether a list is packed or spread.
//!
//! A page is a sequence of [`items`]. A spread page is a record in [`Space::Pages`], keyed by the
//! id that its leaf in the tree holds.

use std::mem;
use std::ops::Range;

use super::{End, List};
use crate::encoding::bytes::reopen;
use crate::encoding::header::{Header, Shape};
use crate::encoding::items::{self, Items};
use crate::encoding::keys::Space;
use crate::encoding::list;
use crate::error::{Error, Result};
use crate::keyspace::{Packing, Txn};
use crate::types::tree::{Entry, Leaf, Tree};

/// Unit tests need many pages from few elements.
const PAGE_ELEMENTS: u64 = if cfg!(test) { 8 } else { 128 };
/// One block of a table: a cold element costs one read, and a change rewrites no more than that.
const PAGE_BYTES: usize = 4 << 10;
/// Where Redis limits a listpack by its elements, it is limited to this size too.
const LISTPACK_BYTES: u64 = 8 << 10;
const LISTPACK_OVERHEAD: u64 = 7;
/// How many elements are passed over for one unit of a command's budget.
const ELEMENTS_PER_UNIT: usize = 16;

/// Where a page is. Any change to the list outdates it.
pub struct Page {
    /// The elements in all earlier pages.
    pub before: u64,
    pub count: u64,
    /// `None` for the payload.
    pub leaf: Option<Leaf>,
}

impl Page {
    pub fn indexes(&self) -> Range<u64> {
        self.before..self.before + self.count
    }

    /// Whether it may grow to `count` elements of `size` bytes in all.
    pub fn can_hold(&self, count: u64, size: usize, packed_limit: usize) -> bool {
        if self.leaf.is_some() { fits(count, size) } else { size <= packed_limit }
    }
}

impl From<Leaf> for Page {
    #[inline]
    fn from(leaf: Leaf) -> Self {
        Self { before: leaf.before, count: leaf.count, leaf: Some(leaf) }
    }
}

/// Whether `count` elements of `size` bytes in all may be one spread page.
pub fn fits(count: u64, size: usize) -> bool {
    count == 1 || (count <= PAGE_ELEMENTS && size <= PAGE_BYTES)
}

/// Where element `index` starts in a page of `count` elements, or the end if it is `count`.
#[inline]
pub fn offset(bytes: &[u8], count: u64, index: u64) -> Result<usize> {
    let mut items = Items::new(bytes);
    let offset = if index <= count / 2 {
        (0..index).try_for_each(|_| items.next().map(drop)).map(|()| items.front())
    } else {
        (index..count).try_for_each(|_| items.next_back().map(drop)).map(|()| items.back())
    };
    offset.ok_or_else(damaged)
}

#[cold]
pub fn damaged() -> Error {
    Error::damaged("list page")
}

/// Finding and reading pages.
impl List<'_> {
    #[inline]
    pub(super) fn page_at(&mut self, index: u64) -> Result<Page> {
        if !self.is_spread() {
            return Ok(self.packed_page());
        }
        self.tree().by_rank(self.txn, index).map(Page::from)
    }

    #[inline]
    pub(super) fn page_on(&mut self, end: End) -> Result<Page> {
        match end {
            _ if !self.is_spread() => Ok(self.packed_page()),
            End::Left => self.tree().first(self.txn).map(Page::from),
            End::Right => self.tree().last(self.txn).map(Page::from),
        }
    }

    #[inline]
    pub(super) fn read(&mut self, page: &Page) -> Result<&[u8]> {
        self.txn.spend(page.count as usize / ELEMENTS_PER_UNIT)?;
        match &page.leaf {
            Some(leaf) => self.txn.get(self.key, Space::Pages, &id(leaf))?.ok_or_else(damaged),
            None => Ok(self.txn.payload(self.key)),
        }
    }

    fn packed_page(&self) -> Page {
        Page { before: 0, count: self.len(), leaf: None }
    }

    fn is_spread(&self) -> bool {
        self.txn.header(self.key).is_some_and(|header| header.object.is_some())
    }

    fn tree(&self) -> Tree {
        Tree::of(self.key)
    }
}

/// Changing pages.
impl List<'_> {
    /// Puts `bytes` in the place of `range`, which changes the number of elements by `change`.
    /// The page must have room. It goes when it is emptied, and so does the list.
    pub(super) fn patch(
        &mut self,
        page: Page,
        range: Range<usize>,
        bytes: &[u8],
        change: i64,
    ) -> Result<()> {
        if self.len().cast_signed() + change == 0 {
            self.txn.delete(self.key);
            return Ok(());
        }
        let growth = bytes.len() as i64 - range.len() as i64;
        match page.leaf {
            None => {
                reopen(self.txn.payload_mut(self.key), range, bytes.len()).copy_from_slice(bytes);
            }
            Some(leaf) if page.count.cast_signed() + change == 0 => {
                self.txn.remove(self.key, Space::Pages, &id(&leaf))?;
                self.tree().remove(self.txn, leaf)?;
            }
            Some(mut leaf) => {
                self.txn.splice(self.key, Space::Pages, &id(&leaf), range, bytes)?;
                if change != 0 {
                    self.tree().add(self.txn, &mut leaf, change)?;
                }
            }
        }
        self.account(change, growth)
    }

    /// Puts `element` in the place of one element or none, splitting the page if it must.
    pub(super) fn replace(&mut self, indexes: Range<u64>, element: &[u8]) -> Result<()> {
        let (page, limit) = (self.page_at(indexes.start)?, self.txn.packed_limit());
        let bytes = self.read(&page)?;
        let offset = |index| offset(bytes, page.count, index - page.before);
        let range = offset(indexes.start)?..offset(indexes.end)?;
        let size = bytes.len() - range.len() + items::size(element.len());
        let change = i64::from(indexes.is_empty());
        let count = page.count + u64::from(indexes.is_empty());
        if page.can_hold(count, size, limit) {
            let mut item = Vec::new();
            items::push(&mut item, element);
            return self.patch(page, range, &item, change);
        }
        let (mut bytes, growth) = (bytes.to_vec(), size as i64 - bytes.len() as i64);
        let Some(leaf) = page.leaf else {
            self.unpack()?;
            return self.replace(indexes, element);
        };
        items::splice(&mut bytes, range, &[element]);
        self.txn.remove(self.key, Space::Pages, &id(&leaf))?;
        self.store_as_pages(leaf, &bytes, count)?;
        self.account(change, growth)
    }

    /// Adds a page on one side of `leaf`.
    pub(super) fn add_page(
        &mut self,
        leaf: Leaf,
        side: End,
        bytes: &[u8],
        count: u64,
    ) -> Result<()> {
        let old = Entry { count: leaf.count, child: leaf.child, fence: b"" };
        let new = self.new_page(bytes, count)?;
        let entries = if side == End::Left { [new, old] } else { [old, new] };
        self.tree().replace(self.txn, leaf, &entries)?;
        self.account(count.cast_signed(), bytes.len() as i64)
    }

    /// Makes one page of the two that meet at `index`, if it would have a quarter to spare.
    pub(super) fn merge_at(&mut self, index: u64) -> Result<()> {
        if index == 0 || index >= self.len() || !self.is_spread() {
            return Ok(());
        }
        let (left, right) = (self.page_at(index - 1)?, self.page_at(index)?);
        if right.before != index || left.count + right.count > PAGE_ELEMENTS / 4 * 3 {
            return Ok(());
        }
        let end = self.read(&left)?.len();
        let bytes = self.read(&right)?;
        if end + bytes.len() > PAGE_BYTES / 4 * 3 {
            return Ok(());
        }
        let (bytes, count) = (bytes.to_vec(), right.count.cast_signed());
        self.patch(left, end..end, &bytes, count)?;
        let right = self.page_at(index + right.count)?;
        self.patch(right, 0..bytes.len(), b"", -count)
    }

    /// Moves the payload's elements into pages. If it has none, the one page is empty for now.
    pub(super) fn unpack(&mut self) -> Result<()> {
        let payload = mem::take(self.txn.payload_mut(self.key));
        let leaf = Tree::create(self.txn, self.key)?.first(self.txn)?;
        list::start(self.txn.payload_mut(self.key));
        self.store_as_pages(leaf, &payload, self.len())?;
        self.account(0, payload.len() as i64)
    }

    /// Replaces `leaf`, which has no record, by as many pages as `count` elements need.
    fn store_as_pages(&mut self, leaf: Leaf, bytes: &[u8], count: u64) -> Result<()> {
        let (mut entries, mut pieces) = (Vec::new(), vec![(bytes, count)]);
        while let Some((bytes, count)) = pieces.pop() {
            if fits(count, bytes.len()) {
                entries.push(self.new_page(bytes, count)?);
            } else {
                let (left, right) = bytes.split_at(offset(bytes, count, count / 2)?);
                pieces.extend([(right, count - count / 2), (left, count / 2)]);
            }
        }
        self.tree().replace(self.txn, leaf, &entries)
    }

    fn new_page(&mut self, bytes: &[u8], count: u64) -> Result<Entry<'static>> {
        let child = self.tree().allocate(self.txn)?;
        self.txn.insert(self.key, Space::Pages, &child.to_be_bytes(), bytes)?;
        Ok(Entry { count, child, fence: b"" })
    }

    /// Brings the header and the payload up to date with a change of elements and of bytes.
    fn account(&mut self, change: i64, growth: i64) -> Result<()> {
        let size = if self.is_spread() {
            list::resize(self.txn.payload_mut(self.key), growth).ok_or_else(damaged)?
        } else {
            self.txn.payload(self.key).len() as u64
        };
        let old = *self.txn.header_mut(self.key);
        let length = old.length.checked_add_signed(change).ok_or_else(damaged)?;
        let shape = shape_of(self.txn, old.shape, length, size);
        *self.txn.header_mut(self.key) = Header { shape, length, ..old };
        Ok(())
    }
}

/// Redis keeps a list in one listpack up to its limits, and goes back at half of them.
#[inline]
pub fn shape_of(txn: &Txn, old: Shape, length: u64, size: u64) -> Shape {
    let (most_elements, most_bytes) = match txn.threshold(Packing::ListSize) {
        class @ ..0 => (u64::MAX, 2048 << class.unsigned_abs().min(5)),
        count => (count.max(1).cast_unsigned(), LISTPACK_BYTES),
    };
    if size + LISTPACK_OVERHEAD > most_bytes || length > most_elements {
        Shape::General
    } else if size + LISTPACK_OVERHEAD <= most_bytes / 2 && length <= most_elements / 2 {
        Shape::Compact
    } else {
        old
    }
}

fn id(leaf: &Leaf) -> [u8; 8] {
    leaf.child.to_be_bytes()
}
