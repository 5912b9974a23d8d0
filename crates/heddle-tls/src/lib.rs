//! Thread-local storage owned by the loader alone.
//!
//! [`Tls`] lays out static space, keeps the list of every TCB that it has set up, and gives each
//! the initial data of every module. What a TLS ABI decides is behind [`Abi`].
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod abi;
pub mod arch;
mod block_memory;
mod distribution;
mod dynamic;
mod module;
mod offsets;
mod placement;
mod space;
mod tcb_list;
mod template;

pub use abi::{Abi, Side};
pub use block_memory::confine_blocks;
pub use distribution::{Geometry, OutOfMemory, Tls};
pub use dynamic::{EMPTY_TABLE, Slot};
pub use module::ModuleId;
pub use offsets::{MAX_MODULES, Offsets};
pub use placement::{Need, Refusal, Usage};
pub use space::Space;
pub use tcb_list::Tcb;
pub use template::{Memory, Template};
