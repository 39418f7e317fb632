use std::fs;
use std::io::Write;

use sealcask_manifests::{ErrorKind, Result};
use tempfile::TempDir;

use super::*;

fn log_of(records: u8, rotate_bytes: u64) -> (TempDir, Audit) {
    let folder = tempfile::tempdir().unwrap();
    let audit = Audit { rotate_bytes, kept_files: 3, ..Audit::in_folder(folder.path().join("audit")) };
    (0..records).for_each(|status| audit.append("a", &AuditEvent::Exit { status }).unwrap());
    (folder, audit)
}

fn verify(audit: &Audit) -> Result<AuditSummary> {
    audit.read(None, |_| Ok(()))
}

fn records(audit: &Audit) -> Vec<AuditRecord> {
    let mut records = Vec::new();
    let keep = |record| {
        records.push(record);
        Ok(())
    };
    audit.read(None, keep).unwrap();
    records
}

type Edit<'a> = &'a dyn Fn(&mut Vec<String>);

fn edit_lines(audit: &Audit, edit: impl FnOnce(&mut Vec<String>)) {
    let mut lines = fs::read_to_string(audit.file_path(1)).unwrap().lines().map(|line| format!("{line}\n")).collect();
    edit(&mut lines);
    fs::write(audit.file_path(1), lines.concat()).unwrap();
}

#[test]
fn any_edited_removed_or_reordered_line_is_found_and_later_records_do_not_hide_it() {
    for index in 0..4 {
        let edits: [Edit<'_>; 4] = [
            &|lines| lines[index] = lines[index].replace(r#""server":"a""#, r#""server":"b""#),
            &|lines| drop(lines.remove(index)),
            &|lines| lines.swap(index, (index + 1) % 4),
            &|lines| lines.insert(index, lines[index].clone()),
        ];
        for edit in edits {
            let (_folder, audit) = log_of(4, ROTATE_BYTES);
            edit_lines(&audit, edit);
            assert_eq!(verify(&audit).unwrap_err().kind(), ErrorKind::Mismatch);
            audit.append("a", &AuditEvent::Exit { status: 0 }).unwrap();
            assert_eq!(verify(&audit).unwrap_err().kind(), ErrorKind::Mismatch);
        }
    }
}

#[test]
fn a_line_that_a_crash_cut_short_is_dropped_and_noted() {
    let (_folder, audit) = log_of(2, ROTATE_BYTES);
    fs::File::options().append(true).open(audit.file_path(1)).unwrap().write_all(b"{\"format\":1,").unwrap();
    assert_eq!(verify(&audit).unwrap().torn_bytes, 12);
    audit.append("a", &AuditEvent::Exit { status: 9 }).unwrap();
    let events: Vec<AuditEvent> = records(&audit).into_iter().map(|record| record.event).collect();
    assert_eq!(
        events[2..],
        [AuditEvent::Recovery { dropped_bytes: 12, lost_records: 0 }, AuditEvent::Exit { status: 9 }]
    );
}

#[test]
fn a_last_line_without_its_line_feed_is_still_checked_and_kept() {
    for (server, expected) in [(r#""a""#, Ok(2)), (r#""b""#, Err(ErrorKind::Mismatch))] {
        let (_folder, audit) = log_of(2, ROTATE_BYTES);
        edit_lines(&audit, |lines| lines[1] = lines[1].trim_end().replace(r#""a""#, server));
        let count = || verify(&audit).map(|summary| summary.records).map_err(|error| error.kind());
        assert_eq!(count(), expected);
        audit.append("a", &AuditEvent::Exit { status: 0 }).unwrap();
        assert_eq!(count(), expected.map(|records| records + 1));
    }
}

#[test]
fn a_writer_that_died_before_moving_the_head_loses_nothing() {
    for rotate_bytes in [1, ROTATE_BYTES] {
        let (_folder, audit) = log_of(1, rotate_bytes);
        let head = fs::read(audit.head_path()).unwrap();
        audit.append("a", &AuditEvent::Exit { status: 1 }).unwrap();
        fs::write(audit.head_path(), head).unwrap();
        audit.append("a", &AuditEvent::Exit { status: 2 }).unwrap();
        assert_eq!(records(&audit).iter().filter(|record| matches!(record.event, AuditEvent::Exit { .. })).count(), 3);
    }
}

#[test]
fn the_chain_runs_across_rotation_and_many_writers() {
    let (_folder, audit) = log_of(0, 4000);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..25).for_each(|status| audit.append("a", &AuditEvent::Exit { status }).unwrap()));
        }
    });
    audit.append("a", &AuditEvent::Exit { status: 0 }).unwrap();
    let numbers = audit.file_numbers().unwrap();
    let last = records(&audit).last().unwrap().seq;
    assert_eq!((numbers.len(), last), (3, 201 + numbers[2] - 1));
    fs::remove_file(audit.file_path(numbers[0])).unwrap();
    assert_eq!(verify(&audit).unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn a_kept_head_finds_a_log_that_was_rewritten_whole() {
    let (_folder, audit) = log_of(2, ROTATE_BYTES);
    let kept = verify(&audit).unwrap().head;
    audit.append("a", &AuditEvent::Exit { status: 0 }).unwrap();
    audit.read(kept, |_| Ok(())).unwrap();
    let (_other_folder, rewritten) = log_of(3, ROTATE_BYTES);
    assert_eq!(rewritten.read(kept, |_| Ok(())).unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn records_wait_while_a_stopped_process_holds_the_lock_and_then_join_the_chain_in_order() {
    let (_folder, audit) = log_of(1, ROTATE_BYTES);
    let stopped = fs::File::open(audit.head_path()).unwrap();
    stopped.lock().unwrap();
    (1..4).for_each(|status| audit.append("a", &AuditEvent::Exit { status }).unwrap());
    assert_eq!(verify(&audit).map(|it| (it.records, it.waiting, it.missing)), Ok((1, 3, 0)));
    drop(stopped);
    Audit::in_folder(audit.folder.clone()).append("b", &AuditEvent::Exit { status: 4 }).unwrap();
    let found: Vec<_> = records(&audit).into_iter().map(|record| (record.seq, record.event)).collect();
    assert_eq!(found, Vec::from_iter((0..5).map(|status| (u64::from(status) + 1, AuditEvent::Exit { status }))));
}
