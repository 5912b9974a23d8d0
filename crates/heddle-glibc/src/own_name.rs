//! The name by which the loader knows itself in `LD_AUDIT`, and the command knows it.

pub const FILE_NAME: &str = "ld-heddle";

pub fn names_heddle(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').next() == Some(FILE_NAME.as_bytes())
}
