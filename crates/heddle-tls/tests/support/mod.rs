//! A process in miniature: a [`Tls`] of its own, TCBs without threads, and modules.

use std::ptr::NonNull;

use heddle_sys::memory::{Mapping, READ_WRITE, page_ceil, page_size};
use heddle_tls::{Abi, Geometry, ModuleId, Need, Offsets, Refusal, Side, Tcb, Template, Tls};

pub struct Below;

impl Abi for Below {
    const SIDE: Side = Side::Below;
    const HEADER_SIZE: usize = 0;
    const TABLE_OFFSET: isize = 8;
}

/// Where thread pointers lie within their page.
const PHASE: usize = 0x6c0;

pub struct Process<A> {
    pub tls: Tls<A>,
    pub geometry: Geometry,
    _offsets: Box<Offsets>,
}

impl<A: Abi> Process<A> {
    pub fn new(reserve: usize) -> Self {
        // SAFETY: zeroes are an empty table, and it outlives `tls`.
        let (offsets, borrowed) = unsafe {
            let offsets = Box::<Offsets>::new_zeroed().assume_init();
            let borrowed = &*std::ptr::from_ref(&*offsets);
            (offsets, borrowed)
        };
        let tls = Tls::new(borrowed);
        let geometry = tls.freeze(|usage| Geometry {
            capacity: usage.extent + reserve,
            alignment: page_size(),
            phase: PHASE,
        });
        Self { tls, geometry: geometry.unwrap(), _offsets: offsets }
    }

    /// Memory for a TCB, which is not on the list yet.
    pub fn map_tcb(&self) -> Thread {
        let half = page_ceil(self.geometry.capacity) + page_size();
        let memory = Mapping::aligned(2 * half, page_size(), 0, READ_WRITE).unwrap();
        let pointer = memory.range().start + half + PHASE;
        Thread { tcb: Tcb(NonNull::new(pointer as *mut u8).unwrap()), _memory: memory }
    }

    pub fn start_thread(&self) -> Thread {
        let thread = self.map_tcb();
        // SAFETY: new zeroes in the frozen shape.
        unsafe { self.tls.add_tcb(thread.tcb) }.unwrap();
        thread
    }

    pub fn end_thread(&self, thread: Thread) {
        // SAFETY: it is listed, and goes with `thread`.
        unsafe { self.tls.remove_tcb(thread.tcb) };
    }

    /// Adds a module, without distributing it. The template's image is replaced by `image`.
    pub fn add(&self, image: &[u8], shape: Template, need: Need) -> Result<Library, Refusal> {
        let image = image.to_vec();
        let template = Template { image: image.as_ptr(), image_size: image.len(), ..shape };
        // SAFETY: the library keeps the image.
        let id = unsafe { self.tls.add_module(template, need) }?;
        Ok(Library { id, template, image })
    }

    pub fn load(&self, image: &[u8], size: usize, need: Need) -> Library {
        let library = self.add(image, Template::zeroed(size, 8), need).unwrap();
        // SAFETY: nothing uses it yet.
        unsafe { self.tls.distribute(library.id) }.unwrap();
        library
    }

    pub fn unload(&self, library: Library) {
        // SAFETY: its variables go with `library`.
        unsafe { self.tls.remove_module(library.id) };
    }

    /// The thread must be listed, and the library distributed.
    pub fn variables<'a>(&self, thread: &'a mut Thread, library: &'a Library) -> &'a mut [u8] {
        // SAFETY: the block has the template's size, and both of its owners are borrowed.
        unsafe {
            let block = self.tls.block(thread.tcb, library.id);
            assert!(!block.is_null(), "the thread has no block");
            std::slice::from_raw_parts_mut(block, library.template.size)
        }
    }

    pub fn listed(&self) -> Vec<Tcb> {
        let mut listed = Vec::new();
        let Ok(()) = self.tls.try_for_each_tcb(|tcb| {
            listed.push(tcb);
            Ok::<_, std::convert::Infallible>(())
        });
        listed
    }
}

pub struct Thread {
    pub tcb: Tcb,
    _memory: Mapping,
}

pub struct Library {
    pub id: ModuleId,
    pub template: Template,
    image: Vec<u8>,
}

impl Library {
    pub fn initial_values(&self) -> Vec<u8> {
        let mut values = vec![0; self.template.size];
        values[..self.image.len()].copy_from_slice(&self.image);
        values
    }
}
