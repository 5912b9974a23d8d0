//! What a plan is valid for.

use alloc::vec::Vec;
use core::time::Duration;

use heddle_elf::Contents;
use heddle_sys::file::Status;
use heddle_sys::process;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};
use zerocopy::IntoBytes;

use crate::batch::Batch;
use crate::search::HEAD_SIZE;
use crate::{Object, Role, settings};

/// A file changed again within one tick of its file system's clock keeps its times, so a plan is
/// only written for files older than a tick. Whole seconds mean a coarse clock.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// The files that a batch has mapped, in order.
#[derive(Default)]
pub(crate) struct Fingerprint {
    versions: Vec<[u64; 6]>,
    /// Names the files but not their versions, so that a new plan replaces the one it outdates.
    name: u64,
    /// When the last of them to change can no longer change unseen.
    settles: Duration,
}

impl Fingerprint {
    /// `head` holds the build id, which tells apart the files of images that pin their times.
    pub fn add_file(&mut self, status: &Status, head: &[u8]) {
        let [modified, changed] =
            [status.modified, status.changed].map(|time| time.as_nanos() as u64);
        let version = [
            status.id.device,
            status.id.inode,
            status.size,
            modified,
            changed,
            xxh3_64(head),
        ];
        self.versions.push(version);
        self.name = xxh3_64([self.name, status.id.device, status.id.inode].as_bytes());
        let tick = if status.changed.subsec_nanos() == 0 {
            COARSE_TICK
        } else {
            FINE_TICK
        };
        self.settles = self.settles.max(status.changed.saturating_add(tick));
    }
}

pub(super) struct Key {
    pub name: u64,
    pub hash: u128,
    settles: Duration,
}

fn head_of(object: &Object) -> &[u8] {
    let first = object
        .image
        .from(object.image.segments.extent().start)
        .unwrap_or_default();
    &first[..first.len().min(HEAD_SIZE)]
}

impl Key {
    /// `None` if the program cannot be identified.
    pub fn of(batch: &Batch) -> Option<Self> {
        let mut kernel_mapped = Fingerprint {
            versions: Vec::new(),
            ..batch.fingerprint
        };
        let switches = [
            batch.options.is_lazy,
            settings().dynamic_weak,
            settings().legacy_order,
        ]
        .map(u64::from);
        let mut words = switches.to_vec();
        for object in &batch.new {
            words.push(object.role as u64);
            match object.role {
                // The link leads to the file that is mapped, even if its path now names another.
                Role::Program if object.file.is_none() => {
                    kernel_mapped.add_file(&Status::of(c"/proc/self/exe").ok()?, head_of(object))
                }
                Role::Loader => words.push(xxh3_64(head_of(object))),
                _ => {}
            }
            // Which file a name leads to also decides the versions' checks and the order of relocation.
            words.extend(
                object
                    .dependencies()
                    .iter()
                    .map(|dependency| position(batch, &dependency.object)),
            );
            words.push(u64::MAX);
        }
        words.extend(
            batch
                .namespace
                .global
                .iter()
                .map(|object| position(batch, &object)),
        );
        let name = xxh3_64([kernel_mapped.name, switches[0]].as_bytes());
        words.extend(
            batch
                .fingerprint
                .versions
                .iter()
                .chain(&kernel_mapped.versions)
                .flatten(),
        );
        Some(Self {
            name,
            hash: xxh3_128(words.as_bytes()),
            settles: kernel_mapped.settles,
        })
    }

    pub fn is_settled(&self) -> bool {
        process::time_of_day() >= self.settles
    }
}

fn position(batch: &Batch, object: &Object) -> u64 {
    batch
        .new
        .partition_point(|other| other.serial < object.serial) as u64
}
