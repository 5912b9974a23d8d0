//! End-to-end tests of the loader, one module to a topic. They share a binary to save link time.

mod cases;
mod compartments;
mod examples;
mod harness;
mod locks;
mod reserve;
mod scale;
mod soak;
mod stacks;
mod tcbs;
mod tls;
