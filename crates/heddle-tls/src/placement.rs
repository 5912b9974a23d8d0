//! Which modules get static space, and what to tell the user when one cannot.

use core::ops::Range;

use crate::{Memory, Space, Template};

/// Blocks up to this size may use the last of the shared half, so that one large module does not
/// push out the small ones that initial-exec references tend to name later.
const SMALL_BLOCK: usize = 2048;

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

pub(crate) struct Placement {
    pub space: Space,
    /// Until the layout is frozen, the largest alignment asked for; then the largest possible.
    pub alignment: usize,
    /// The size of the reserve, once the layout is frozen.
    pub reserve: Option<usize>,
    /// The size and alignment of all live modules that came after that, static or not.
    pub late_bytes: usize,
}

impl Placement {
    pub fn place(
        &mut self,
        template: &Template,
        need: Need,
    ) -> Result<(Range<usize>, Memory), Refusal> {
        match self.reserve {
            None => self.alignment = self.alignment.max(template.alignment),
            Some(_) if template.alignment > self.alignment => {
                return Err(Refusal::Alignment {
                    needed: template.alignment,
                    supported: self.alignment,
                });
            }
            Some(reserve) if need == Need::Any => {
                let kept = reserve / 2
                    + if template.size > SMALL_BLOCK {
                        reserve / 32
                    } else {
                        0
                    };
                if self.space.free_bytes().saturating_sub(template.size) < kept {
                    return Err(self.no_room(template));
                }
            }
            Some(_) => {}
        }
        let untouched = self.space.high_water();
        let span = self
            .space
            .allocate(template.size, template.alignment, template.first_byte);
        let span = span.ok_or_else(|| self.no_room(template))?;
        let memory = if span.start >= untouched {
            Memory::Fresh
        } else {
            Memory::Used
        };
        Ok((span, memory))
    }

    /// A larger reserve also draws in modules that are dynamic now, but only into half of it.
    fn no_room(&self, template: &Template) -> Refusal {
        let free = self.space.largest_free_span();
        let used = self
            .reserve
            .unwrap_or(0)
            .saturating_sub(self.space.tail().len());
        let sufficient = used
            .saturating_add(self.late_bytes.min(Space::MAX_CAPACITY))
            .saturating_add(footprint(template));
        Refusal::NoRoom {
            needed: template.size,
            free,
            sufficient,
        }
    }

    pub fn already_dynamic(&self, template: &Template) -> Refusal {
        let sufficient = self.late_bytes.saturating_mul(9) / 4;
        Refusal::AlreadyDynamic {
            needed: template.size,
            free: self.space.largest_free_span(),
            sufficient,
        }
    }
}

pub(crate) fn footprint(template: &Template) -> usize {
    template
        .size
        .saturating_add(template.alignment)
        .min(Space::MAX_CAPACITY)
}
