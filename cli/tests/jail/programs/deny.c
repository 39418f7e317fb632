// deny CALL ERRNO PROGRAM...: runs a program on which one system call fails, as under a container's seccomp profile.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) {#name, SYS_##name}

int main(int count, char **arguments) {
    static const struct { const char *name; unsigned number; } calls[] = {
        CALL(close_range), CALL(clone), CALL(fsopen), CALL(sethostname), CALL(open_tree), CALL(mount_setattr),
        CALL(move_mount), CALL(fspick), CALL(pivot_root), CALL(umount2), CALL(setresuid), CALL(unshare),
        CALL(capset), CALL(setpriority), CALL(landlock_create_ruleset), CALL(landlock_add_rule),
        CALL(landlock_restrict_self), CALL(seccomp), CALL(pidfd_open), CALL(process_vm_readv),
    };
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(arguments[1], calls[i].name)) continue;
        // Of the clones, only those that make a mount namespace fail.
        unsigned char otherwise = calls[i].number == SYS_clone;
        struct sock_filter filter[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 0, 3),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
            BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_NEWNS, 0, otherwise),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(arguments[2])),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) abort();
        execvp(arguments[3], arguments + 3);
    }
    abort();
}
