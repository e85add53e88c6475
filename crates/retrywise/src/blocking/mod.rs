//! The same clients, for code that is not async. Requests have the same setters, and end in
//! `send()` in place of `.await`.
//!
//! ```no_run
//! use retrywise::blocking::ZenRowsClient;
//!
//! let page = ZenRowsClient::from_env()?.fetch("https://example.com/").js_render(true).send()?;
//! println!("{}", page.text());
//! # Ok::<(), retrywise::Error>(())
//! ```
//!
//! Share one client between threads, by reference or by clone. It also works inside an async
//! runtime, but holds up that thread as any blocking call does.

pub(crate) mod runtime;

use self::runtime::Blocking;
use crate::ClientOf;
use crate::marker::{AnyProvider, ZenRows};

/// The blocking twin of [`crate::Client`], with a thread that tends its connections.
pub type Client = ClientOf<AnyProvider, Blocking>;

/// The blocking twin of [`crate::ZenRowsClient`], with a thread that tends its connections.
pub type ZenRowsClient = ClientOf<ZenRows, Blocking>;
