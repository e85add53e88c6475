//! What an answer looks like, in just enough detail to tell one kind of bad page from another.

use serde::{Deserialize, Serialize};

/// A summary of how a page looks. Only bad pages are parsed for it, so a good page has only a size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The body's length in bytes.
    pub(crate) size: u32,
    /// A hash of the title and the first heading. A wall or a notice has the same hash at every
    /// URL.
    pub(crate) title: Option<u32>,
    /// The product that the page's structured data describes. A wall has none.
    pub(crate) product: Option<Product>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Product {
    /// The page does not say that it is sold out.
    ForSale,
    SoldOut,
}

impl Shape {
    pub(crate) fn of_size(length: usize) -> Self {
        Self { size: length.try_into().unwrap_or(u32::MAX), ..Self::default() }
    }

    pub(crate) fn is_sold_out(self) -> bool {
        self.product == Some(Product::SoldOut)
    }

    /// Whether the page is as full as a host's good pages, which have this size. A wall is far
    /// smaller.
    pub(crate) fn looks_like_pages_of(self, page_size: u32) -> bool {
        page_size > 0 && (self.product.is_some() || self.size >= page_size / 2)
    }
}
