//! End-to-end tests of the loader, one module to a topic. They share a binary to save link time.

mod audit;
mod bad_files;
mod cases;
mod command_line;
mod compartments;
mod dlopen;
mod examples;
mod harness;
mod init_order;
mod libc_services;
mod linking;
mod locks;
mod plans;
mod queries;
mod real_programs;
mod relocation;
mod reserve;
mod scale;
mod search;
mod set_id;
mod soak;
mod stacks;
mod symbols;
mod tcbs;
mod tls;
mod whole_system;
