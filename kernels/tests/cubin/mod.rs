//! Reading from a cubin what each kernel takes of a multiprocessor.
//!
//! A cubin is an ELF file. Its `.nv.info` sections list attributes, each of a format, a kind and a
//! 16-bit value. In format 4 that value is the length of the 32-bit words that follow.

use std::collections::BTreeMap;

use elf::ElfBytes;
use elf::endian::LittleEndian;

/// These two are followed by a kernel's symbol and a number.
const REGISTERS: u8 = 0x2f;
const MIN_STACK_SIZE: u8 = 0x12;
/// This is in a kernel's own section, and is followed by its block's three dimensions.
const MAX_THREADS: u8 = 0x05;

#[derive(Debug)]
pub struct Kernel {
    pub threads: usize,
    /// The blocks on a multiprocessor that its launch bounds ask for.
    pub wanted_blocks: usize,
    pub registers: usize,
    /// With all the functions that it calls.
    pub stack_bytes: usize,
    pub shared_bytes: usize,
}

/// The words of each attribute of one kind.
fn attributes(mut section: &[u8], kind: u8) -> Vec<Vec<usize>> {
    let mut found = Vec::new();
    while let [format, own_kind, low, high, rest @ ..] = section {
        let length = usize::from(u16::from_le_bytes([*low, *high]));
        let words;
        (words, section) = rest.split_at(if *format == 4 { length } else { 0 });
        let words = words.as_chunks().0.iter();
        if *own_kind == kind {
            found.push(words.map(|&it| u32::from_le_bytes(it) as usize).collect());
        }
    }
    found
}

/// A cubin's kernels by name.
pub fn kernels(cubin: &[u8]) -> BTreeMap<String, Kernel> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(cubin).unwrap();
    let section = |name: &str| file.section_header_by_name(name).unwrap();
    let data = |name: &str| file.section_data(&section(name).unwrap()).unwrap().0;
    let (table, names) = file.symbol_table().unwrap().unwrap();
    let symbols: BTreeMap<_, _> = (table.iter().enumerate())
        .map(|(index, it)| (names.get(it.st_name as usize).unwrap(), (index, it.st_size)))
        .collect();

    let kernel = |name: &str, wanted_blocks: u64| {
        let own = |kind| {
            let mut all = attributes(data(".nv.info"), kind).into_iter();
            all.find(|words| words[0] == symbols[name].0).unwrap()[1]
        };
        let shared = section(&format!(".nv.shared.{name}"));
        Kernel {
            threads: attributes(data(&format!(".nv.info.{name}")), MAX_THREADS)[0][0],
            wanted_blocks: wanted_blocks as usize,
            registers: own(REGISTERS),
            stack_bytes: own(MIN_STACK_SIZE),
            shared_bytes: shared.map_or(0, |it| it.sh_size as usize),
        }
    };
    let declared = (symbols.iter())
        .filter_map(|(name, &(_, size))| Some((name.strip_suffix("_blocks")?, size)));
    let kernels = declared.map(|(name, blocks)| (name.to_owned(), kernel(name, blocks)));
    kernels.collect()
}

impl Kernel {
    /// The blocks that one multiprocessor runs at once, by the limits in NVIDIA's programming guide.
    pub fn blocks(&self, architecture: u32) -> usize {
        let (threads, shared_kib) = match architecture {
            75 => (1024, 64),
            80 => (2048, 164),
            86 | 89 | 120 => (1536, 100),
            90 | 100 => (2048, 228),
            other => panic!("the limits of sm_{other} are not listed"),
        };
        // From Hopper on, the section's size includes the 1 KiB that the driver keeps for a block.
        let shared = match architecture {
            75 => self.shared_bytes.next_multiple_of(256),
            80..90 => (self.shared_bytes + 1024).next_multiple_of(128),
            _ => self.shared_bytes.max(1024).next_multiple_of(128),
        };
        // Each quarter of a multiprocessor has 16,384 registers, and a warp takes 256 at a time.
        let warps = 4 * (16_384 / (32 * self.registers).next_multiple_of(256));
        let by_registers = warps / self.threads.div_ceil(32);
        let by_shared = (shared_kib << 10) / shared.max(1);
        by_registers.min(by_shared).min(threads / self.threads)
    }
}
