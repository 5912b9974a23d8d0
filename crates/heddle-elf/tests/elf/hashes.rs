//! The word-at-a-time routines against their plain definitions.

use heddle_elf::hash::gnu_hash;
use heddle_elf::strings::Strings;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn gnu_hash_multiplies_by_33(name in vec(prop_oneof![any::<u8>(), Just(0xff)], 0..70)) {
        let plain = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        prop_assert_eq!(gnu_hash(&name), plain);
    }

    #[test]
    fn a_string_ends_at_its_first_zero(
        table in vec(prop_oneof![1 => Just(0), 12 => select(&[1, 0x7f, 0x80, 0x81, 0xff][..])], 0..60),
    ) {
        let strings = Strings(&table);
        for offset in 0..table.len() + 2 {
            let rest = table.get(offset..).unwrap_or_default();
            let plain = rest.iter().position(|&byte| byte == 0).map(|end| &rest[..end]);
            prop_assert_eq!(strings.get(offset), plain);
            prop_assert_eq!(strings.c_str(offset).map(|text| text.to_bytes()), plain);
            let name = plain.unwrap_or(rest).to_vec();
            prop_assert_eq!(strings.holds(offset, &name), plain.is_some());
            for place in 0..name.len() {
                let mut other = name.clone();
                other[place] = b'x';
                prop_assert!(!strings.holds(offset, &other) && !strings.holds(offset, &name[..place]));
            }
        }
    }
}
