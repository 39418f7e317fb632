//! What stands for `xdg-open` in a jail: a program that only succeeds. Init sees it start, and reports its argument.

pub const OPENER: &str = "xdg-open";

/// `exit(0)`, with ELF's number for the processor.
#[cfg(target_arch = "x86_64")]
const CODE: (u16, &[u8]) = (62, &[0x31, 0xff, 0xb8, 60, 0, 0, 0, 0x0f, 0x05]);
#[cfg(target_arch = "aarch64")]
const CODE: (u16, &[u8]) = (183, &[0x00, 0x00, 0x80, 0xd2, 0xa8, 0x0b, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4]);

/// A bundle may have no shell and no C library, so it is a static executable of one segment, as elf(5) lays that out.
pub(crate) fn program() -> Vec<u8> {
    const ADDRESS: u64 = 0x40_0000;
    const HEADERS: [u16; 2] = [64, 56];
    let (machine, code) = CODE;
    let start = u64::from(HEADERS[0] + HEADERS[1]);
    let size = start + code.len() as u64;
    let parts: [&[u8]; 9] = [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        &[libc::ET_EXEC, machine].map(u16::to_le_bytes).concat(),
        &libc::EV_CURRENT.to_le_bytes(),
        &[ADDRESS + start, HEADERS[0].into(), 0].map(u64::to_le_bytes).concat(),
        &[0; 4],
        &[HEADERS[0], HEADERS[1], 1, 0, 0, 0].map(u16::to_le_bytes).concat(),
        &[libc::PT_LOAD, libc::PF_R | libc::PF_X].map(u32::to_le_bytes).concat(),
        &[0, ADDRESS, ADDRESS, size, size, 0x1_0000].map(u64::to_le_bytes).concat(),
        code,
    ];
    parts.concat()
}
