//! Safe views of the memory that crosses the ABI.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Index;

use crate::abi::{Array, Bytes};

// SAFETY: it is a `&[u8]`.
unsafe impl Send for Bytes<'_> {}
// SAFETY: as above.
unsafe impl Sync for Bytes<'_> {}

impl<'a> Bytes<'a> {
    pub const EMPTY: Self = Self::new(&[]);

    pub const fn new(bytes: &'a [u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len(), lifetime: PhantomData }
    }

    pub fn get(self) -> &'a [u8] {
        if self.data.is_null() {
            return &[];
        }
        // SAFETY: Rust code can only make one from a slice, and the ABI demands the same of C.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

impl fmt::Display for Bytes<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self.get()).fmt(out)
    }
}

impl Array {
    pub const EMPTY: Self = Self::new::<u8>(&[]);

    pub const fn new<T>(rows: &[T]) -> Self {
        Self { data: rows.as_ptr().cast(), count: rows.len(), stride: size_of::<T>() }
    }
}

/// An array of the host's, whose rows may be longer than this SDK knows. An id is a row's place.
pub struct Rows<'a, T> {
    array: Array,
    rows: PhantomData<&'a T>,
}

impl<T> Clone for Rows<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Rows<'_, T> {}

impl<'a, T> Rows<'a, T> {
    /// # Safety
    ///
    /// Each row of `array` must start with a `T` that lives for `'a`.
    pub(crate) unsafe fn new(array: Array) -> Self {
        Self { array, rows: PhantomData }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.array.count
    }

    pub fn is_empty(self) -> bool {
        self.array.count == 0
    }

    /// `None` for [`NONE`](crate::abi::NONE) and other ids that are out of range.
    #[inline]
    pub fn get(self, id: u32) -> Option<&'a T> {
        // SAFETY: the row is in range, and `new` was promised that it starts with a `T`.
        ((id as usize) < self.len())
            .then(|| unsafe { &*self.array.data.byte_add(id as usize * self.array.stride).cast() })
    }

    pub fn iter(self) -> impl Iterator<Item = &'a T> {
        (0..).map_while(move |id| self.get(id))
    }

    pub fn to_vec(self) -> Vec<T>
    where
        T: Copy,
    {
        (0..self.len() as u32).map(|id| self[id]).collect()
    }

    pub(crate) fn array(self) -> Array {
        self.array
    }

    /// The rows with their ids.
    pub fn with_ids(self) -> impl Iterator<Item = (u32, &'a T)> {
        (0..).zip(self.iter())
    }
}

impl<T> Index<u32> for Rows<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        self.get(id).unwrap_or_else(|| panic!("id {id} is not among the {} rows", self.len()))
    }
}
