/* Preloaded into a run and its children, this fails the C library's Nth call on a file.
 * It so reaches Arrow, FFmpeg and libsndfile too. faults.py shares `plan` through a file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    int calls, failing, error, signal, lasting, parent;
    char root[512], call[16], path[512];
} *plan;

__attribute__((constructor)) static void attach(void) {
    int file = syscall(SYS_openat, -100, getenv("FAULT_PLAN"), 2);
    plan = mmap(0, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static int fails(const char *call, const char *path) {
    if (!plan || !*plan->root || strncmp(path, plan->root, strlen(plan->root))) return 0;
    if (plan->signal && getpid() == plan->parent) return 0;
    if (__sync_add_and_fetch(&plan->calls, 1) == plan->failing) {
        snprintf(plan->call, sizeof plan->call, "%s", call);
        snprintf(plan->path, sizeof plan->path, "%s", path);
        if (plan->signal) raise(plan->signal);
    } else if (!plan->lasting || strcmp(call, plan->call)) return 0;
    errno = plan->error;
    return !plan->signal;
}

static int fails_on(const char *call, int file) {
    char link[32], path[512] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && fails(call, path);
}

/* Each of these takes at most four integers or pointers, which travel in the same registers. */
#define WRAP(name, failure, test)                                                  \
    long wrap_##name(long, long, long, long) __asm__(#name);                       \
    long wrap_##name(long a, long b, long c, long d) {                             \
        long (*real)(long, long, long, long) = dlsym(RTLD_NEXT, #name);            \
        return test ? failure : real(a, b, c, d);                                  \
    }
#define BY_PATH(name) WRAP(name, -1, fails(#name, (char *)a))
#define BY_FILE(name) WRAP(name, -1, fails_on(#name, a))

BY_PATH(open) BY_PATH(open64) BY_PATH(stat) BY_PATH(stat64) BY_PATH(lstat64)
BY_PATH(mkdir) BY_PATH(rename) BY_PATH(unlink) BY_PATH(rmdir)
BY_FILE(read) BY_FILE(pread64) BY_FILE(write) BY_FILE(pwrite64) BY_FILE(fsync)
WRAP(opendir, 0, fails("opendir", (char *)a))
WRAP(execve, -1, (plan && fails("execve", plan->root)))
