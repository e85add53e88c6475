//! The HTTP gateway and the MCP server.
//!
//! This crate is internal to the `retrywise` binary: its API may change in any release. The
//! routes and the tools that it serves may not.

pub mod gateway;
pub mod mcp;
