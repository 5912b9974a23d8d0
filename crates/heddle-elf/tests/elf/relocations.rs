use std::process::Command;

use heddle_elf::relocations::{Packer, Relocation, Tables, packed_runs};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::exercise::elf::File;
use crate::samples::{LIBRARIES, output_of};

fn unpack(table: &[[u8; 8]]) -> Vec<usize> {
    let places = |(start, mask): (usize, u64)| {
        (0..64).filter(move |bit| mask >> bit & 1 != 0).map(move |bit| start.wrapping_add(8 * bit))
    };
    packed_runs(table).flat_map(places).collect()
}

fn pack(packer: &mut Packer, places: &[usize]) -> Vec<[u8; 8]> {
    packer.clear();
    places.iter().for_each(|&place| packer.push(place));
    packer.finish().to_vec()
}

#[test]
fn adjacent_words_take_a_bit_each() {
    let places: Vec<_> = (0..1 + 63 * 3).map(|word| 0x1000 + 8 * word).collect();
    let table = pack(&mut Packer::default(), &places);
    assert_eq!(table, [0x1000, u64::MAX, u64::MAX, u64::MAX].map(u64::to_ne_bytes));
}

#[test]
fn the_tables_hold_the_places_that_readelf_shows() {
    for sample in &*LIBRARIES {
        let file = File::parse(&sample.bytes).unwrap();
        let tables = Tables::locate(&file.dynamic().unwrap(), &file).unwrap();
        let listing = output_of(Command::new("readelf").arg("-rW").arg(&sample.path));
        let explicit = listing.lines().filter(|line| line.contains(" R_"));
        let expected: Vec<_> =
            explicit.map(|line| usize::from_str_radix(&line[..16], 16).unwrap()).collect();
        let places: Vec<_> =
            tables.general.iter().chain(tables.plt).map(Relocation::place).collect();
        assert_eq!(places, expected);

        // Releases of readelf print RELR differently, but the source says where the pointers are.
        let relative = tables.general.iter().filter(|entry| entry.is_relative());
        let mut relative: Vec<_> =
            relative.map(Relocation::place).chain(unpack(tables.packed)).collect();
        relative.sort_unstable();
        assert_eq!(relative, [0, 1, 3, 70].map(|index| relative[0] + 8 * index));
    }
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    /// Places may repeat, go backwards, be unaligned, or lie on the edge of a bitmap.
    #[test]
    fn packing_keeps_every_place(
        lists in vec((
            prop_oneof![Just(0usize), Just(usize::MAX - 1023), 0..1usize << 20],
            vec(prop_oneof![4 => (0..6isize).prop_map(|words| words * 8), 2 => (60..130isize).prop_map(|words| words * 8), 1 => -600..2000isize], 0..60),
        ), 1..3),
    ) {
        let mut packer = Packer::default();
        for (start, steps) in lists {
            let advance = |place: &mut usize, &step: &isize| {
                *place = place.wrapping_add_signed(step) & !1;
                Some(*place)
            };
            let mut places: Vec<_> = steps.iter().scan(start, advance).collect();
            let table = pack(&mut packer, &places);
            prop_assert!(table.len() <= places.len());
            let mut unpacked = unpack(&table);
            unpacked.sort_unstable();
            places.sort_unstable();
            prop_assert_eq!(unpacked, places);
        }
    }
}
