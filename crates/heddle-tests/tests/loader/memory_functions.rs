//! The loader's own `memmove` and its kin, against the standard library's.

#[path = "../../../ld-heddle/src/memory_functions.rs"]
#[allow(dead_code)]
mod ours;

use crate::linking::Random;

#[test]
fn they_agree_for_every_length_and_overlap() {
    let mut random = Random(1);
    for _ in 0..20_000 {
        let mut bytes: Vec<u8> = (0..400).map(|_| 1 + random.below(255) as u8).collect();
        let [from, to, length] = [200; 3].map(|limit| random.below(limit));
        let (mut expected, start) = (bytes.clone(), bytes.as_mut_ptr());

        // SAFETY: all ranges lie within the 400 bytes, and the string ends well before they do.
        unsafe {
            expected.copy_within(from..from + length, to);
            ours::memmove(start.add(to), start.add(from), length);
            assert_eq!(bytes, expected, "move {length} from {from} to {to}");

            let order = ours::memcmp(start.add(from), start.add(to), length);
            assert_eq!(order.cmp(&0), expected[from..][..length].cmp(&expected[to..][..length]));

            expected[from..][..length].fill(to as u8 | 1);
            ours::memset(start.add(from), to as i32 | 1, length);
            assert_eq!(bytes, expected, "fill {length} at {from}");

            let text = start.add(8 + from / 2);
            (*text.sub(1), *text.add(length)) = (0, 0);
            assert_eq!(ours::strlen(text), length);
        }
    }
}
