use heddle_sys::text;
use heddle_sys::text::{Hex, Padded, c_string, parse_decimal, parse_size};
use proptest::prelude::*;

#[test]
fn sizes_are_read_as_people_write_them() {
    for (text, size) in [
        ("0", 0),
        ("65536", 65536),
        ("12 B", 12),
        ("512k", 512 << 10),
        ("64M", 64 << 20),
        (" 64 MiB\r\n", 64 << 20),
        ("64mb", 64 << 20),
        ("1Gi", 1 << 30),
    ] {
        assert_eq!(parse_size(text.as_bytes()), Some(size), "{text:?}");
    }
    for text in [
        "",
        "M",
        "-1",
        "1.5M",
        "1 000",
        "0x10",
        "4MM",
        "4bb",
        "1T",
        "17179869184G",
        "18446744073709551616",
    ] {
        assert_eq!(parse_size(text.as_bytes()), None, "{text:?}");
    }
    assert_eq!(parse_size(b"4\xff"), None);
}

#[test]
fn bytes_stay_as_they_are() {
    assert_eq!(text!["a", &b"\xff"[..], c"c", vec![b'd'], 0usize], b"a\xffcd0");
    assert_eq!(c_string(b"\xffa\0b").as_bytes(), b"\xffa");
    assert_eq!(c_string(b"whole").as_bytes(), b"whole");
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn numbers_are_written_as_format_writes_them(bits in any::<usize>(), shift in 0..64, width in 0..24usize) {
        let number = bits >> shift;
        let written = text![number, ":", Hex(number, width), ":", Padded(number, width)];
        prop_assert_eq!(written, format!("{number}:{number:0width$x}:{number:width$}").into_bytes());
        prop_assert_eq!(parse_decimal(&text![number]), Some(number));
    }
}
