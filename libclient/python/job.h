/* traced._native._job(name): a task that is made where work is submitted, and entered where it runs. */
#pragma once

#include <Python.h>

extern PyTypeObject job_type;
