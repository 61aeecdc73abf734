#include "emulator/queue.h"

#include "emulator/order.h"

enum { DIRECT_DEPENDENCY_LIMIT = 3 };

typedef struct slot {
  work work;
  work_id id; /* 0 once the work is done. */
  bool is_needed, was_polled;
  uint32_t batch_index;
} slot;

static slot ring[QUEUE_LENGTH];
static work_id newest;
static size_t held_size;

/* What one wait runs, newest first. Blocking work adds at most one edge, to legacy work. */
static struct {
  slot *slots[QUEUE_LENGTH];
  size_t count, unexplored_count;
  order_edge edges[(DIRECT_DEPENDENCY_LIMIT + 1) * QUEUE_LENGTH];
  size_t edge_count;
  uint32_t order[QUEUE_LENGTH];
} batch;

static slot *find_pending(work_id id) {
  slot *found = &ring[id % QUEUE_LENGTH];
  return id && found->id == id ? found : NULL;
}

/* No work up to this one is pending. */
static work_id last_evicted(void) { return newest > QUEUE_LENGTH ? newest - QUEUE_LENGTH : 0; }

static size_t size_held_by(const operation *held) {
  return held->kind == OPERATION_INTERNAL ? held->internal.held_size : held->payload_size;
}

typedef void dependency_visitor(slot *from, const slot *to, bool overlaps);

static void visit_dependencies(const slot *to, dependency_visitor *visit) {
  const work *waiter = &to->work;
  const work_id direct[DIRECT_DEPENDENCY_LIMIT] = {waiter->previous, waiter->others[0],
                                                   waiter->others[1]};
  for (int i = 0; i < DIRECT_DEPENDENCY_LIMIT; i++) {
    slot *from = find_pending(direct[i]);
    if (from) visit(from, to, i == 0 && waiter->overlaps_previous);
  }
  if (waiter->stream_kind != STREAM_LEGACY) return;
  for (work_id id = to->id - 1; id > waiter->previous && id > last_evicted(); id--) {
    slot *from = find_pending(id);
    if (from && from->work.context == waiter->context &&
        from->work.stream_kind == STREAM_BLOCKING) {
      visit(from, to, false);
    }
  }
}

static void need(slot *needed) {
  batch.unexplored_count += !needed->is_needed;
  needed->is_needed = true;
}

static void need_dependency(slot *from, const slot *to, bool overlaps) {
  (void)to;
  (void)overlaps;
  need(from);
}

static void add_edge(slot *from, const slot *to, bool overlaps) {
  batch.edges[batch.edge_count++] = (order_edge){from->batch_index, to->batch_index, overlaps};
}

static slot *batch_slot(size_t index) { return batch.slots[batch.count - 1 - index]; }

/* Runs the work that is marked as needed, none of it newer than `last`, and what that needs. */
static void run_needed(work_id last) {
  batch.count = batch.edge_count = 0;
  for (work_id id = last; batch.unexplored_count; id--) {
    slot *found = find_pending(id);
    if (!found || !found->is_needed) continue;
    batch.unexplored_count--;
    batch.slots[batch.count++] = found;
    visit_dependencies(found, need_dependency);
  }
  for (size_t i = 0; i < batch.count; i++) {
    batch_slot(i)->batch_index = (uint32_t)i;
    visit_dependencies(batch_slot(i), add_edge);
  }
  order_choose(batch.count, batch.edges, batch.edge_count, batch.order);
  for (size_t i = 0; i < batch.count; i++) {
    slot *next = batch_slot(batch.order[i]);
    operation_run(&next->work.operation, next->work.context, NULL);
    held_size -= size_held_by(&next->work.operation);
    operation_release(&next->work.operation);
    next->id = 0;
  }
}

/* Runs the work up to `last`: that of `owner`, or of every context if it is NULL. */
static void run_up_to(work_id last, const context *owner) {
  for (work_id id = last; id > last_evicted(); id--) {
    slot *found = find_pending(id);
    if (found && (!owner || found->work.context == owner)) need(found);
  }
  run_needed(last);
}

work_id queue_push(const work *added) {
  slot *target = &ring[(newest + 1) % QUEUE_LENGTH];
  const size_t size = size_held_by(&added->operation);
  if (held_size + size > QUEUE_HELD_LIMIT) run_up_to(newest, NULL);
  /* Half at a time leaves the order something to shuffle. */
  if (target->id) run_up_to(newest - QUEUE_LENGTH / 2, NULL);
  *target = (slot){.work = *added, .id = ++newest};
  held_size += size;
  return newest;
}

bool queue_is_done(work_id id) { return !find_pending(id); }

void queue_wait(work_id id) {
  slot *found = find_pending(id);
  if (!found) return;
  need(found);
  run_needed(id);
}

void queue_wait_for_context(const context *owner) { run_up_to(newest, owner); }

bool queue_poll(work_id id) {
  slot *found = find_pending(id);
  if (found && !found->was_polled) {
    found->was_polled = true;
    return false;
  }
  queue_wait(id);
  return true;
}
