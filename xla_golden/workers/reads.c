// Logs what a process reads: files, folders and environment variables. reads.py reads the log.
//
// Loaded with LD_PRELOAD, it stands in for the C library's functions, so it sees the reads of
// Python, TensorFlow, HDF5 and any other native code alike.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CAPACITY = 64 << 20, LONGEST_PATH = 4096, HERE = -100 /* AT_FDCWD */ };

// In shared memory: no file descriptor can be closed under it, and a forked child adds to it.
static struct {
  size_t used;
  char text[CAPACITY];
} *log_;
// Python's import system lists whole folders, and reads.py logs narrower reads in their place.
static __thread int ignoring_listings __attribute__((tls_model("initial-exec")));

void xla_golden_ignore_listings(int ignore) { ignoring_listings = ignore; }

void xla_golden_start_log(void) {
  void *memory = mmap(0, sizeof *log_, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  log_ = memory == MAP_FAILED ? 0 : memory;
}

// Null if the log is not whole.
const char *xla_golden_log(size_t *size) {
  if (!log_) return 0;
  *size = log_->used;
  return *size <= CAPACITY ? log_->text : 0;
}

__attribute__((constructor)) static void start(void) {
  xla_golden_start_log();
  ignoring_listings = 1;
}

// An entry is "<kind><stamp>|<name>\0".
static void note(char kind, const char *stamp, const char *folder, const char *name) {
  if (!log_ || !name) return;
  size_t size = strlen(stamp) + strlen(folder) + strlen(name) + 3;
  size_t at = __atomic_fetch_add(&log_->used, size, __ATOMIC_RELAXED);
  if (at + size > CAPACITY) return;
  log_->text[at] = kind;
  stpcpy(stpcpy(stpcpy(stpcpy(log_->text + at + 1, stamp), "|"), folder), name);
}

static void note_untraceable(const char *what) { note('x', "", "", what); }

// The stamp shows later whether the file is still the one that was read. It is empty if none is.
static void note_path(char kind, int base, const char *path) {
  if (!path || (kind == 'l' && ignoring_listings)) return;
  int error = errno;
  char folder[LONGEST_PATH + 2] = "", stamp[80] = "";
  if (*path != '/') {
    char link[40] = "/proc/self/cwd";
    if (base != HERE) snprintf(link, sizeof link, "/proc/self/fd/%d", base);
    long size = syscall(SYS_readlinkat, HERE, link, folder, LONGEST_PATH);
    if (size <= 0 || size == LONGEST_PATH) note_untraceable("reads a file whose path is unknown");
    else folder[size] = '/';
  }
  struct stat status;
  if (syscall(SYS_newfstatat, base, *path ? path : ".", &status, 0) == 0)
    snprintf(stamp, sizeof stamp, "%lu %ld %ld.%09ld", (unsigned long)status.st_ino,
             (long)status.st_size, (long)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  if (*path || kind == 'l') note(kind, stamp, folder, path);
  errno = error;
}

// All of these functions take at most six integers or pointers, which arrive in registers.
typedef long Function(long, long, long, long, long, long);
#define ARGUMENTS long a, long b, long c, long d, long e, long f
#define WRAP(name, before)                                  \
  long wrap_##name(ARGUMENTS) __asm__(#name);               \
  long wrap_##name(ARGUMENTS) {                             \
    static Function *real;                                  \
    if (!real) real = (Function *)dlsym(RTLD_NEXT, #name);  \
    before;                                                 \
    return real ? real(a, b, c, d, e, f) : (errno = ENOSYS, -1); \
  }
#define OPENS(name) WRAP(name, note_path('c', HERE, (char *)a))
#define OPENS_AT(name) WRAP(name, note_path('c', a, (char *)b))
#define ASKS(name) WRAP(name, note_path('p', HERE, (char *)a))
#define ASKS_AT(name) WRAP(name, note_path('p', a, (char *)b))
#define LISTS(name) WRAP(name, note_path('l', HERE, (char *)a))
#define STARTS(name) WRAP(name, note_untraceable("starts another program"))
#define LINKS(name) WRAP(name, note_untraceable("makes a link to a file"))
#define WALKS(name) WRAP(name, note_untraceable("searches folders with " #name "()"))

OPENS(open) OPENS(open64) OPENS(__open_2) OPENS(__open64_2) OPENS(rename)
OPENS(fopen) OPENS(fopen64) OPENS(freopen) OPENS(freopen64)
OPENS_AT(openat) OPENS_AT(openat64) OPENS_AT(__openat_2) OPENS_AT(__openat64_2)
OPENS_AT(renameat) OPENS_AT(renameat2)
ASKS(stat) ASKS(stat64) ASKS(lstat) ASKS(lstat64) ASKS(readlink) ASKS(chdir)
ASKS(access) ASKS(eaccess) ASKS(euidaccess)
ASKS_AT(fstatat) ASKS_AT(fstatat64) ASKS_AT(statx) ASKS_AT(faccessat) ASKS_AT(readlinkat)
// Whether these succeed depends on what is there.
ASKS(mkdir) ASKS(rmdir) ASKS(unlink) ASKS(remove) ASKS_AT(mkdirat) ASKS_AT(unlinkat)
LISTS(opendir) LISTS(scandir) LISTS(scandir64) WRAP(fdopendir, note_path('l', a, ""))
WRAP(getenv, note('e', "", "", (char *)a)) WRAP(secure_getenv, note('e', "", "", (char *)a))
STARTS(execve) STARTS(execv) STARTS(execvp) STARTS(execvpe) STARTS(fexecve)
STARTS(posix_spawn) STARTS(posix_spawnp) STARTS(system) STARTS(popen)
LINKS(link) LINKS(linkat) LINKS(symlink) LINKS(symlinkat)
WALKS(glob) WALKS(glob64) WALKS(ftw) WALKS(ftw64) WALKS(nftw) WALKS(nftw64)
WALKS(fts_open) WALKS(fts64_open)
WRAP(connect, note_untraceable("opens a connection"))
WRAP(sendto, if (e) note_untraceable("opens a connection"))

// What stat() becomes in wheels built for an old C library. dlsym cannot find these in a new one.
#define OLD_STAT(name, base, path, status, flags)             \
  long wrap_##name(ARGUMENTS) __asm__(#name);                 \
  long wrap_##name(ARGUMENTS) {                               \
    note_path('p', base, (char *)path);                       \
    return syscall(SYS_newfstatat, base, path, status, flags); \
  }
enum { NO_FOLLOW = 0x100 /* AT_SYMLINK_NOFOLLOW */ };
OLD_STAT(__xstat, HERE, b, c, 0) OLD_STAT(__xstat64, HERE, b, c, 0)
OLD_STAT(__lxstat, HERE, b, c, NO_FOLLOW) OLD_STAT(__lxstat64, HERE, b, c, NO_FOLLOW)
OLD_STAT(__fxstatat, b, c, d, e) OLD_STAT(__fxstatat64, b, c, d, e)
