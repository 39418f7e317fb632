//! What the verifier's tar reader accepts, another reader takes the same way.
#![no_main]

mod checksums;
#[allow(dead_code)]
#[path = "../../../verifier/src/tar_reader.rs"]
mod tar_reader;

use tar_reader::MemberKind;

fn strictly(mut bytes: &[u8]) -> Option<Vec<(String, MemberKind)>> {
    let mut members = Vec::new();
    while let Some(member) = tar_reader::next_member(&mut bytes).ok()? {
        if let MemberKind::File { size } = member.kind {
            bytes = bytes.get(usize::try_from(size).ok()?..)?;
            tar_reader::skip_padding(&mut bytes, size).ok()?;
        }
        members.push((member.path, member.kind));
    }
    Some(members)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = checksums::mended(bytes);
    let Some(members) = strictly(&bytes) else { return };
    // A reader that gives up runs nothing, so only one that reads on can disagree.
    let mut other = tar::Archive::new(&bytes[..]);
    let Ok(entries) = other.entries().unwrap().collect::<Result<Vec<_>, _>>() else { return };
    assert_eq!(entries.len(), members.len());
    for (entry, (path, kind)) in entries.iter().zip(members) {
        let seen = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let seen = if kind == MemberKind::Folder { seen.strip_suffix('/').unwrap_or(&seen) } else { &seen };
        assert_eq!(seen.strip_prefix("./").unwrap_or(seen), path);
        match kind {
            MemberKind::Folder => assert!(entry.header().entry_type().is_dir()),
            MemberKind::File { size } => assert_eq!(entry.size(), size),
            MemberKind::Link { target } => assert_eq!(&*entry.link_name_bytes().unwrap_or_default(), target.as_bytes()),
        }
    }
});
