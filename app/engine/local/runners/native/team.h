// How threads share a pass: as stages of tasks, which each thread claims as it comes free.
//
// A stage ends when its tasks are done, not when every thread has arrived, and a thread that has
// waited long sleeps. So a core lost to another process costs about its share, and no more.
#pragma once
#include <stdatomic.h>
#include <unistd.h>

#include "simd.h"

enum { SPINS_BEFORE_SLEEP = 2000, SLEEP_MICROSECONDS = 20 };

typedef struct {
    int64_t size;
    _Alignas(CACHE_LINE) _Atomic int64_t claimed;  // Tasks are counted from the start of the pass.
    _Alignas(CACHE_LINE) _Atomic int64_t done;
} Team;

typedef struct {
    Team *team;
    int64_t stage;             // The first task of the stage that this thread is in.
    int64_t first, next, end;  // Of the tasks that it holds.
} Member;

// A loop over 0 <= task < count that is one stage. Every member goes through the same stages.
#define SHARED(member, task, count) for (int64_t task; (task = next_task(member, count)) >= 0;)

// Claims shrink as a stage runs out: long ones keep memory streaming, and short ones end together.
static int claim(Member *self, int64_t stage_end) {
    Team *team = self->team;
    if (self->end > self->first) team->done += self->end - self->first;
    for (int64_t first = team->claimed; first < stage_end;) {
        const int64_t end = first + MAX((stage_end - first) / (2 * team->size), 1);
        if (atomic_compare_exchange_weak(&team->claimed, &first, end)) {
            self->first = self->next = first, self->end = end;
            return 1;
        }
    }
    self->first = self->end;
    return 0;
}

static int64_t next_task(Member *self, int64_t count) {
    if (self->next < self->end || claim(self, self->stage + count))
        return self->next++ - self->stage;
    self->stage += count;
    for (int64_t spins = 0; self->team->done < self->stage; spins++)
        if (spins < SPINS_BEFORE_SLEEP)
            _mm_pause();
        else
            usleep(SLEEP_MICROSECONDS);  // An idle core can take over the thread that is late.
    return -1;
}
