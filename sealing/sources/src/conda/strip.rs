//! Leaving out what the loader never reads of an ELF file: a quarter of a runtime is symbols and debugging data.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::{EI_CLASS, EI_DATA, ELFCLASS64, ELFDATA2LSB, ET_DYN, ET_EXEC};
use goblin::elf::{Elf, ProgramHeader};

/// Enough for the file header and the program headers.
pub(super) const HEAD_BYTES: u64 = 4096;

/// `e_shoff`, and `e_shnum` with `e_shstrndx`, in a 64-bit header.
const SECTION_FIELDS: [std::ops::Range<usize>; 2] = [0x28..0x30, 0x3c..0x40];

/// Given the start of a file of `size` bytes, unlists its sections and returns the length to cut it to.
///
/// Anything but a plain executable or library is left as it is.
pub(super) fn strip(head: &mut [u8], size: u64) -> u64 {
    match loaded_length(head, size) {
        Some(length) if (head.len() as u64..size).contains(&length) => {
            SECTION_FIELDS.into_iter().for_each(|field| head[field].fill(0));
            length
        }
        _ => size,
    }
}

fn loaded_length(head: &[u8], size: u64) -> Option<u64> {
    let header = Elf::parse_header(head).ok()?;
    let sections_end = header.e_shoff.checked_add(u64::from(header.e_shnum) * u64::from(header.e_shentsize))?;
    let is_plain = (header.e_ident[EI_CLASS], header.e_ident[EI_DATA]) == (ELFCLASS64, ELFDATA2LSB)
        && matches!(header.e_type, ET_DYN | ET_EXEC)
        // Whatever follows the section table is a payload that the program reads for itself.
        && sections_end == size;
    let context = Ctx::new(Container::Big, Endian::Little);
    let segments = ProgramHeader::parse(head, header.e_phoff.try_into().ok()?, header.e_phnum.into(), context).ok()?;
    segments.iter().map(|segment| segment.p_offset.saturating_add(segment.p_filesz)).max().filter(|_| is_plain)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_stripped_program_is_shorter_and_still_runs() {
        let mut program = fs::read("/bin/true").unwrap();
        let size = program.len() as u64;
        assert_eq!(strip(&mut program[..HEAD_BYTES as usize], size + 1), size + 1);
        let length = strip(&mut program[..HEAD_BYTES as usize], size);
        assert!(length < size);
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("true");
        fs::write(&file, &program[..length as usize]).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        assert!(Command::new(file).status().unwrap().success());
    }
}
