//! Which modules get static space, and what to tell the user when one cannot.

use core::ops::Range;

use crate::{Geometry, Memory, Side, Space, Template};

/// Blocks up to this size may use the last of the shared half, so that one large module does not
/// push out the small ones that initial-exec references tend to name later.
const SMALL_BLOCK: usize = 2048;

/// The policy divides the reserve into this many parts.
const SHARES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Need {
    /// Initial-exec code refers to it.
    Static,
    /// Static space is only faster.
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Refusal {
    /// `sufficient` is a size of reserve with which the same steps would have worked.
    NoRoom {
        needed: usize,
        free: usize,
        sufficient: usize,
    },
    /// It got dynamic blocks, which threads may be using by now.
    AlreadyDynamic {
        needed: usize,
        free: usize,
        sufficient: usize,
    },
    Alignment {
        needed: usize,
        supported: usize,
    },
    TooManyModules,
}

/// What the modules placed so far ask of every TCB.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The distance from the thread pointer to the far end of the last block.
    pub extent: usize,
    pub alignment: usize,
}

/// Where one module is.
pub(crate) struct Place {
    /// Its static space, or `None` if each TCB has a block of its own.
    pub span: Option<Range<usize>>,
    /// What the span held in existing TCBs when it was allocated.
    pub memory: Memory,
    /// Its span in [`Placement::rehearsal`], unless no reserve would give it one.
    rehearsed: Option<Range<usize>>,
}

pub(crate) struct Placement {
    pub space: Space,
    /// Until the layout is frozen, the largest alignment asked for; then the largest possible.
    pub alignment: usize,
    /// The reserve, once the layout is frozen.
    pub reserve: Option<Range<usize>>,
    /// The same steps with the largest reserve. A larger reserve draws in modules that are dynamic
    /// now, and fragments differently, so no sum of sizes can tell what would be enough.
    rehearsal: Space,
    /// From this size of reserve on, every step so far goes as rehearsed.
    sufficient: usize,
}

impl Placement {
    pub const fn new(side: Side, header_size: usize) -> Self {
        Self {
            space: Space::new(side, header_size),
            alignment: 1,
            reserve: None,
            rehearsal: Space::new(side, header_size),
            sufficient: 0,
        }
    }

    pub fn freeze(&mut self, geometry: Geometry) {
        self.reserve = Some(self.space.tail().start..geometry.capacity);
        self.alignment = geometry.alignment;
        self.space.freeze(geometry.capacity, geometry.phase);
        self.rehearsal = self.space.clone();
        self.rehearsal.freeze(Space::MAX_CAPACITY, geometry.phase);
    }

    pub fn shrink(&mut self, capacity: usize) {
        self.space.shrink(capacity);
        self.reserve = self.reserve.take().map(|reserve| reserve.start..capacity);
    }

    /// Never refuses [`Need::Any`].
    pub fn place(&mut self, template: &Template, need: Need) -> Result<Place, Refusal> {
        let mut place = Place { span: None, memory: Memory::Fresh, rehearsed: None };
        match self.settle(&mut place, template, need) {
            Err(refusal) if need == Need::Static => {
                self.release(place);
                Err(refusal)
            }
            _ => Ok(place),
        }
    }

    /// Tries to give static space to a module that has none.
    pub fn settle(
        &mut self,
        place: &mut Place,
        template: &Template,
        need: Need,
    ) -> Result<(), Refusal> {
        if self.reserve.is_none() {
            self.alignment = self.alignment.max(template.alignment);
        }
        self.check_alignment(template)?;
        let sufficient = self.rehearse(place, template, need);
        let (untouched, kept) = (self.space.high_water(), self.kept_from(template, need));
        if self.space.free_bytes().saturating_sub(template.size) >= kept {
            place.span = allocate(&mut self.space, template, kept);
        }
        // A library that is refused is no step of later histories.
        if place.rehearsed.is_some() && (place.span.is_some() || need == Need::Any) {
            self.sufficient = sufficient;
        }
        let span = place.span.as_ref().ok_or_else(|| Refusal::NoRoom {
            needed: template.size,
            free: self.space.largest_free_span(),
            sufficient,
        })?;
        if span.start < untouched {
            place.memory = Memory::Used;
        }
        Ok(())
    }

    pub fn release(&mut self, place: Place) {
        if let Some(span) = place.span {
            self.space.release(span);
        }
        if let Some(span) = place.rehearsed {
            self.rehearsal.release(span);
        }
    }

    /// Why a module with dynamic blocks cannot become static.
    pub fn already_dynamic(&self, place: &Place, template: &Template) -> Refusal {
        let too_late = Refusal::AlreadyDynamic {
            needed: template.size,
            free: self.space.largest_free_span(),
            sufficient: match place.rehearsed {
                Some(_) => self.sufficient,
                None => usize::MAX,
            },
        };
        self.check_alignment(template).err().unwrap_or(too_late)
    }

    fn check_alignment(&self, template: &Template) -> Result<(), Refusal> {
        if template.alignment > self.alignment {
            return Err(Refusal::Alignment {
                needed: template.alignment,
                supported: self.alignment,
            });
        }
        Ok(())
    }

    /// The bytes at the far end of the reserve that the module must leave to others.
    fn kept_from(&self, template: &Template, need: Need) -> usize {
        let reserve = self.reserve.as_ref().map_or(0, Range::len);
        (reserve * kept_shares(template, need)).div_ceil(SHARES)
    }

    /// Takes the step in the rehearsal, and gives the size of reserve that allows all so far.
    fn rehearse(&mut self, place: &mut Place, template: &Template, need: Need) -> usize {
        let Some(reserve) = &self.reserve else {
            return usize::MAX;
        };
        if place.rehearsed.is_some() {
            return self.sufficient;
        }
        let shares = kept_shares(template, need);
        let kept = (Space::MAX_CAPACITY - reserve.start) * shares / SHARES;
        place.rehearsed = allocate(&mut self.rehearsal, template, kept);
        if place.rehearsed.is_none() {
            return usize::MAX;
        }
        let used = self.rehearsal.tail().start.saturating_sub(reserve.start);
        self.sufficient.max((used * SHARES).div_ceil(SHARES - shares))
    }
}

fn kept_shares(template: &Template, need: Need) -> usize {
    match need {
        Need::Static => 0,
        Need::Any => SHARES / 2 + usize::from(template.size > SMALL_BLOCK),
    }
}

fn allocate(space: &mut Space, template: &Template, kept: usize) -> Option<Range<usize>> {
    let limit = space.tail().end - kept;
    space.allocate_before(limit, template.size, template.alignment, template.first_byte)
}
