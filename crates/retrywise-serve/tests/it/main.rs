//! The servers, on real sockets.

mod gateway;
