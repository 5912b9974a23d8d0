//! End-to-end tests of the `heddle` command.

mod adopt;
mod deps;
mod housekeeping;
mod installed;
mod record;
mod run;
mod tls;
mod unknown_libc;
