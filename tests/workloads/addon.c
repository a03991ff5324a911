// A native addon for node. relay(f) works for a while in C, and then calls f.
#include <node_api.h>

__attribute__((noinline)) static void work_in_c(void)
{
    for (volatile int i = 0; i < 200000; i++) {
    }
}

static napi_value relay(napi_env env, napi_callback_info info)
{
    size_t count = 1;
    napi_value callback, self, result;
    napi_get_cb_info(env, info, &count, &callback, &self, NULL);
    work_in_c();
    napi_call_function(env, self, callback, 0, NULL, &result);
    return result;
}

NAPI_MODULE_INIT()
{
    napi_value function;
    napi_create_function(env, "relay", NAPI_AUTO_LENGTH, relay, NULL, &function);
    return function;
}
