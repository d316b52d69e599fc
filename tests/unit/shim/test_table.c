#include "shim/support/table.h"
#include "tests/unit/shim/random.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEYS = 500 };

static bool is_multiple(void *value, const void *divisor) {
  return (uintptr_t)value % *(const uint64_t *)divisor == 0;
}

TEST(a_table_agrees_with_an_array_through_additions_and_removals) {
  static Table table;
  void *model[KEYS] = {0};
  uint64_t seed = 3;
  for (uintptr_t step = 1; step < 100000; step++) {
    uint64_t key = random_below(&seed, KEYS), divisor = 2 + random_below(&seed, 5);
    assert_ptr_equal(table_find(&table, LOCK_HANDLES, key), model[key]);
    if (step % 1000 == 0) {
      table_remove_if(&table, is_multiple, &divisor);
      for (size_t i = 0; i < KEYS; i++)
        model[i] = is_multiple(model[i], &divisor) ? NULL : model[i];
    } else if (!model[key]) {
      assert_true(table_add(&table, key, model[key] = (void *)step));
    } else if (divisor == 2) {
      assert_ptr_equal(table_remove(&table, key), model[key]);
      model[key] = NULL;
    }
  }
  table_clear(&table);
}

static atomic_bool holding;

static void *hold_for_a_while(void *halfway) {
  lock_take(LOCK_GRAPHS);
  *(bool *)halfway = true;
  holding = true;
  usleep(50000);
  *(bool *)halfway = false;
  lock_release(LOCK_GRAPHS);
  return NULL;
}

TEST(a_child_finds_the_locks_free_and_no_change_half_made) {
  static bool halfway;
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, hold_for_a_while, &halfway), 0);
  while (!holding)
    sched_yield();
  pid_t child = fork();
  if (!child)
    _exit(!lock_try(LOCK_GRAPHS) || halfway);
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  pthread_join(thread, NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_table_agrees_with_an_array_through_additions_and_removals),
      cmocka_unit_test(a_child_finds_the_locks_free_and_no_change_half_made),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
