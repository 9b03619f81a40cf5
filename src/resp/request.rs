//! A request: the command's name and its arguments, as spans of one buffer.

/// Where one word lies in a request's buffer. A request is at most 1 GiB, so 32 bits do.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// The words of a request, borrowed. Every span lies within `bytes`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Request<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        Some(self.spans.get(index)?.of(self.bytes))
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.spans.iter().map(move |span| span.of(self.bytes))
    }

    /// The first `count` words and the others, or `None` if there are too few.
    #[inline]
    pub fn split_at(self, count: usize) -> Option<(Self, Self)> {
        let (first, others) = self.spans.split_at_checked(count)?;
        Some((Self { spans: first, ..self }, Self { spans: others, ..self }))
    }

    /// All but the first `count` words.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        self.split_at(count).unwrap_or_default().1
    }

    /// The words two at a time. An odd last word is left out.
    #[inline]
    pub fn pairs(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let (pairs, _) = self.spans.as_chunks();
        pairs.iter().map(move |[first, second]| (first.of(self.bytes), second.of(self.bytes)))
    }
}

/// A request that owns its words.
#[derive(Debug, Clone, Default)]
pub struct OwnedRequest {
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn request(&self) -> Request<'_> {
        Request { bytes: &self.bytes, spans: &self.spans }
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        self.bytes.extend_from_slice(word);
        self.end_word();
    }

    /// Empties it, and keeps room for at most `bytes` of words.
    #[inline]
    pub fn clear(&mut self, bytes: usize) {
        self.bytes.clear();
        self.bytes.shrink_to(bytes);
        self.spans.clear();
    }

    /// Makes a word of the bytes added since the last one.
    pub(super) fn end_word(&mut self) {
        let start = self.spans.last().map_or(0, |span| span.end);
        let end = self.bytes.len().try_into().expect("a request is below 4 GiB");
        self.spans.push(Span { start, end });
    }
}

impl<Word: AsRef<[u8]>> FromIterator<Word> for OwnedRequest {
    fn from_iter<Words: IntoIterator<Item = Word>>(words: Words) -> Self {
        let mut request = Self::default();
        words.into_iter().for_each(|word| request.push(word.as_ref()));
        request
    }
}

/// Appends a request as a client sends it.
pub fn encode_request<'w>(words: impl ExactSizeIterator<Item = &'w [u8]>, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let mut announce = |mark: u8, count: usize, out: &mut Vec<u8>| {
        [&[mark], digits.format(count).as_bytes(), b"\r\n"]
            .iter()
            .for_each(|it| out.extend_from_slice(it));
    };
    announce(b'*', words.len(), out);
    for word in words {
        announce(b'$', word.len(), out);
        [word, b"\r\n"].iter().for_each(|it| out.extend_from_slice(it));
    }
}
