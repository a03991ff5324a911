// The native method of Known.java: it works for a while, and then calls back.
#include <jni.h>

static volatile long sink;

static __attribute__((noinline)) void work_in_c(void)
{
    for (int i = 0; i < 100000; i++)
        sink = sink * 31 + 1;
}

JNIEXPORT void JNICALL Java_Known_inC(JNIEnv *env, jclass known);

JNIEXPORT void JNICALL Java_Known_inC(JNIEnv *env, jclass known)
{
    work_in_c();
    (*env)->CallStaticVoidMethod(env, known,
                                 (*env)->GetStaticMethodID(env, known, "calledBack", "()V"));
    sink++;
}
