//! End-to-end tests of the loader, one module to a topic. They share a binary to save link time.

mod harness;
