//! What an unmodified glibc expects of its loader.
#![cfg_attr(not(test), no_std)]
