/* What the runtime uses of the system. A C compiler takes it from the system's headers; Kallitype's front end has
   none, so for it the same functions are declared here. */

#if defined(__wasm__) && !defined(__wasm_atomics__)
#define KT_ONE_THREAD
#endif

#ifndef KALLITYPE_FRONT_END
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <io.h>
#else
#include <time.h>
#include <unistd.h>
#ifndef KT_ONE_THREAD
#include <pthread.h>
#include <sched.h>
#endif
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/mman.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#else
void *malloc(size_t);
void *calloc(size_t, size_t);
void free(void *);
void *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t);
size_t strlen(const char *);
char *getenv(const char *);
int atoi(const char *);
int atexit(void (*)(void));
#ifdef _WIN32
int _write(int, const void *, unsigned);
int __stdio_common_vsprintf(uint64_t, char *, size_t, const char *, void *, char *);
#else
int snprintf(char *, size_t, const char *, ...);
intptr_t write(int, const void *, size_t);
intptr_t sysconf(int);
int sched_yield(void);
struct timespec { intptr_t tv_sec, tv_nsec; };
int clock_gettime(int, struct timespec *);
int nanosleep(const struct timespec *, struct timespec *);

/* Larger than on any system. */
typedef struct { uint64_t opaque[16]; } pthread_mutex_t, pthread_cond_t, pthread_attr_t;
typedef uintptr_t pthread_t;
int pthread_attr_init(pthread_attr_t *);
int pthread_attr_setstacksize(pthread_attr_t *, size_t);
int pthread_attr_destroy(pthread_attr_t *);
int pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int pthread_join(pthread_t, void **);
int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
int pthread_mutex_init(pthread_mutex_t *, const void *);
int pthread_mutex_lock(pthread_mutex_t *);
int pthread_mutex_unlock(pthread_mutex_t *);
int pthread_cond_init(pthread_cond_t *, const void *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_cond_broadcast(pthread_cond_t *);
#endif

#ifdef __APPLE__
#define CLOCK_MONOTONIC 6
#else
#define CLOCK_MONOTONIC 1
#endif

#ifdef __APPLE__
#define _SC_NPROCESSORS_ONLN 58
int sysctlbyname(const char *, void *, size_t *, void *, size_t);
#elif defined(__ANDROID__)
#define _SC_NPROCESSORS_ONLN 97
#else
#define _SC_NPROCESSORS_ONLN 84
#endif

#ifdef __linux__
#define MADV_HUGEPAGE 14
typedef struct { uint64_t opaque[16]; } cpu_set_t;
int sched_getaffinity(int, size_t, cpu_set_t *);
int madvise(void *, size_t, int);
uintptr_t getauxval(uintptr_t);
#endif
#endif

/* windows.h is too large to include, and would take common words for its macros. */
#ifdef _WIN32
#ifdef __cplusplus
extern "C" {
#endif
void __stdcall AcquireSRWLockExclusive(void **);
void __stdcall ReleaseSRWLockExclusive(void **);
int __stdcall SleepConditionVariableSRW(void **, void **, uint32_t, uint32_t);
void __stdcall WakeAllConditionVariable(void **);
void *__stdcall CreateThread(void *, size_t, void *, void *, uint32_t, void *);
uint32_t __stdcall WaitForSingleObject(void *, uint32_t);
int __stdcall CloseHandle(void *);
int __stdcall SwitchToThread(void);
void __stdcall Sleep(uint32_t);
int __stdcall QueryPerformanceCounter(int64_t *);
int __stdcall QueryPerformanceFrequency(int64_t *);
uint32_t __stdcall GetActiveProcessorCount(uint16_t);
int __stdcall IsProcessorFeaturePresent(uint32_t);
#ifdef __cplusplus
}
#endif
#endif
