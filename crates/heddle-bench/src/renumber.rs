//! Makes thousands of distinct libraries from one, far faster than a linker could.

use object::elf::gnu_hash;

use crate::Result;

const TEMPLATE_NAME: &[u8] = b"plugin00000";
const SYMBOL_SIZE: usize = 24;

/// A copy of the plugin `template` with `number` in its soname and in its symbols' names.
pub fn renumber(template: &[u8], number: usize) -> Result<Vec<u8>> {
    let mut file = template.to_vec();
    let name = format!("plugin{number:05}");
    for at in 0..file.len() {
        if file[at..].starts_with(TEMPLATE_NAME) {
            file[at..][..TEMPLATE_NAME.len()].copy_from_slice(name.as_bytes());
        }
    }
    rehash(&mut file).ok_or("the plugin has no GNU hash table")?;
    Ok(file)
}

fn word(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes([file[at], file[at + 1], file[at + 2], file[at + 3]]) as usize
}

fn set_word(file: &mut [u8], at: usize, value: usize) {
    file[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// The fields of a section header, in a file far below 4 GiB.
struct Section {
    kind: usize,
    offset: usize,
    size: usize,
    link: usize,
}

fn sections(file: &[u8]) -> Vec<Section> {
    let (headers, count) = (word(file, 0x28), word(file, 0x3c) & 0xffff);
    let section = |header: &[u8]| Section {
        kind: word(header, 4),
        offset: word(header, 24),
        size: word(header, 32),
        link: word(header, 40),
    };
    let headers = file[headers..].chunks(64).take(count);
    headers.map(section).collect()
}

/// Rebuilds the GNU hash table at its old size. The table wants symbols in order of bucket; the
/// plugin's functions are all alike, so the names move and the symbols stay.
fn rehash(file: &mut [u8]) -> Option<()> {
    const SHT_GNU_HASH: usize = 0x6fff_fff6;
    let sections = sections(file);
    let table = sections.iter().find(|s| s.kind == SHT_GNU_HASH)?;
    let symbols = &sections[table.link];
    let strings = sections[symbols.link].offset;
    let [bucket_count, first, bloom_words, shift] =
        [0, 4, 8, 12].map(|field| word(file, table.offset + field));
    let bloom = table.offset + 16;
    let buckets = bloom + 8 * bloom_words;
    let chain = buckets + 4 * bucket_count;

    let mut names = Vec::new();
    for index in first..symbols.size / SYMBOL_SIZE {
        let name = word(file, symbols.offset + index * SYMBOL_SIZE);
        let text = file[strings + name..].split(|&byte| byte == 0).next()?;
        let hash = gnu_hash(text) as usize;
        names.push((hash % bucket_count, hash, name));
    }
    names.sort_unstable();

    file[bloom..chain].fill(0);
    for (position, &(bucket, hash, name)) in names.iter().enumerate() {
        let index = first + position;
        set_word(file, symbols.offset + index * SYMBOL_SIZE, name);
        for bit in [hash % 64, (hash >> shift) % 64] {
            file[bloom + hash / 64 % bloom_words * 8 + bit / 8] |= 1 << (bit % 8);
        }
        if word(file, buckets + 4 * bucket) == 0 {
            set_word(file, buckets + 4 * bucket, index);
        }
        let last = names.get(position + 1).is_none_or(|next| next.0 != bucket);
        set_word(file, chain + 4 * position, hash & !1 | usize::from(last));
    }
    Some(())
}
