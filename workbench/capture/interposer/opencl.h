/* The part of OpenCL's binary interface that the interposer uses, so that it builds without OpenCL's headers. */

typedef void *Handle; // any OpenCL object; its first word points to its driver's dispatch table
typedef const Handle *Handles;
typedef const size_t *Sizes;
typedef int32_t Query(Handle, uint32_t name, size_t capacity, void *value, size_t *size);
typedef int32_t Action(Handle);

// The last parameters of every clEnqueue function, and the same as arguments.
#define EVENTS uint32_t wait_count, Handles waits, Handle *event
#define PASS_EVENTS wait_count, waits, event

enum {
    CL_SUCCESS = 0,
    CL_COMPLETE = 0x0,
    CL_PROFILING_INFO_NOT_AVAILABLE = -7,
    CL_INVALID_PLATFORM = -32,
    CL_INVALID_BINARY = -42,
    CL_PLATFORM_NOT_FOUND_KHR = -1001,
    CL_PLATFORM_VERSION = 0x0901,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_VENDOR_ID = 0x1001,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_DEVICE_TYPE_GPU = 1 << 2,
    CL_CONTEXT_PLATFORM = 0x1084,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_PROFILING_ENABLE = 1 << 1,
    CL_QUEUE_ON_DEVICE = 1 << 2,
    CL_MEM_TYPE = 0x1100,
    CL_MEM_FLAGS = 0x1101,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
    CL_MEM_OFFSET = 0x1108,
    CL_MEM_READ_WRITE = 1 << 0,
    CL_MEM_HOST_WRITE_ONLY = 1 << 7,
    CL_MEM_HOST_NO_ACCESS = 1 << 9,
    CL_MEM_OBJECT_IMAGE1D_ARRAY = 0x10F5,
    CL_IMAGE_FORMAT = 0x1110,
    CL_IMAGE_ELEMENT_SIZE = 0x1111,
    CL_IMAGE_WIDTH = 0x1114,
    CL_IMAGE_HEIGHT = 0x1115,
    CL_IMAGE_DEPTH = 0x1116,
    CL_IMAGE_ARRAY_SIZE = 0x1117,
    CL_SAMPLER_NORMALIZED_COORDS = 0x1152,
    CL_SAMPLER_ADDRESSING_MODE = 0x1153,
    CL_SAMPLER_FILTER_MODE = 0x1154,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_KERNEL_NUM_ARGS = 0x1191,
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE = 0x11B1,
    CL_EVENT_COMMAND_QUEUE = 0x11D0,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283,
};

/* The dispatch table of cl_khr_icd. `from_N` stands for the unused entries from position N on. */
typedef struct {
    void *GetPlatformIDs;
    Query *GetPlatformInfo;
    int32_t (*GetDeviceIDs)(Handle, uint64_t, uint32_t, Handle *, uint32_t *);
    Query *GetDeviceInfo;
    void *from_4[1];
    Handle (*CreateContextFromType)(const intptr_t *, uint64_t, void *, void *, int32_t *);
    Action *RetainContext;
    void *from_7[2];
    Handle (*CreateCommandQueue)(Handle, Handle, uint64_t, int32_t *);
    void *from_10[2];
    Query *GetCommandQueueInfo;
    void *from_13[1];
    Handle (*CreateBuffer)(Handle, uint64_t, size_t, void *, int32_t *);
    Handle (*CreateImage2D)(Handle, uint64_t, const void *, size_t, size_t, size_t, void *, int32_t *);
    Handle (*CreateImage3D)(Handle, uint64_t, const void *, size_t, size_t, size_t, size_t, size_t, void *, int32_t *);
    void *from_17[1];
    Action *ReleaseMemObject;
    void *from_19[1];
    Query *GetMemObjectInfo;
    Query *GetImageInfo;
    Handle (*CreateSampler)(Handle, uint32_t, uint32_t, uint32_t, int32_t *);
    void *from_23[2];
    Query *GetSamplerInfo;
    Handle (*CreateProgramWithSource)(Handle, uint32_t, const char **, Sizes, int32_t *);
    Handle (*CreateProgramWithBinary)(Handle, uint32_t, Handles, Sizes, const char **, int32_t *, int32_t *);
    void *from_28[1];
    Action *ReleaseProgram;
    int32_t (*BuildProgram)(Handle, uint32_t, Handles, const char *, void *, void *);
    void *UnloadCompiler;
    Query *GetProgramInfo;
    void *from_33[1];
    Handle (*CreateKernel)(Handle, const char *, int32_t *);
    int32_t (*CreateKernelsInProgram)(Handle, uint32_t, Handle *, uint32_t *);
    void *from_36[2];
    int32_t (*SetKernelArg)(Handle, uint32_t, size_t, const void *);
    Query *GetKernelInfo;
    int32_t (*GetKernelWorkGroupInfo)(Handle, Handle, uint32_t, size_t, void *, size_t *);
    int32_t (*WaitForEvents)(uint32_t, Handles);
    Query *GetEventInfo;
    Action *RetainEvent;
    Action *ReleaseEvent;
    Query *GetEventProfilingInfo;
    Action *Flush;
    Action *Finish;
    int32_t (*EnqueueReadBuffer)(Handle, Handle, uint32_t, size_t, size_t, void *, EVENTS);
    void *from_49[1];
    int32_t (*EnqueueCopyBuffer)(Handle, Handle, Handle, size_t, size_t, size_t, EVENTS);
    int32_t (*EnqueueReadImage)(Handle, Handle, uint32_t, Sizes, Sizes, size_t, size_t, void *, EVENTS);
    void *from_52[2];
    int32_t (*EnqueueCopyImageToBuffer)(Handle, Handle, Handle, Sizes, Sizes, size_t, EVENTS);
    void *from_55[1];
    void *(*EnqueueMapBuffer)(Handle, Handle, uint32_t, uint64_t, size_t, size_t, EVENTS, int32_t *);
    void *(*EnqueueMapImage)(Handle, Handle, uint32_t, uint64_t, Sizes, Sizes, size_t *, size_t *, EVENTS, int32_t *);
    void *from_58[1];
    int32_t (*EnqueueNDRangeKernel)(Handle, Handle, uint32_t, Sizes, Sizes, Sizes, EVENTS);
    int32_t (*EnqueueTask)(Handle, Handle, EVENTS);
    void *from_61[21];
    Handle (*CreateSubBuffer)(Handle, uint64_t, uint32_t, const void *, int32_t *);
    int32_t (*SetMemObjectDestructorCallback)(Handle, void (*)(Handle, void *), void *);
    Handle (*CreateUserEvent)(Handle, int32_t *);
    int32_t (*SetUserEventStatus)(Handle, int32_t);
    int32_t (*EnqueueReadBufferRect)(Handle, Handle, uint32_t, Sizes, Sizes, Sizes, size_t, size_t, size_t, size_t,
                                     void *, EVENTS);
    void *from_87[6];
    void *CreateSubDevices;
    void *from_94[2];
    Handle (*CreateImage)(Handle, uint64_t, const void *, const void *, void *, int32_t *);
    Handle (*CreateProgramWithBuiltInKernels)(Handle, uint32_t, Handles, const char *, int32_t *);
    int32_t (*CompileProgram)(Handle, uint32_t, Handles, const char *, uint32_t, Handles, const char **, void *,
                              void *);
    Handle (*LinkProgram)(Handle, uint32_t, Handles, const char *, uint32_t, Handles, void *, void *, int32_t *);
    void *from_100[7];
    void *(*GetExtensionFunctionAddressForPlatform)(Handle, const char *);
    void *from_108[15];
    Handle (*CreateCommandQueueWithProperties)(Handle, Handle, const uint64_t *, int32_t *);
    Handle (*CreatePipe)(Handle, uint64_t, uint32_t, uint32_t, const void *, int32_t *);
    void *from_125[8];
    Handle (*CreateSamplerWithProperties)(Handle, const void *, int32_t *);
    int32_t (*SetKernelArgSVMPointer)(Handle, uint32_t, const void *);
    void *from_135[2];
    Handle (*CloneKernel)(Handle, int32_t *);
    Handle (*CreateProgramWithIL)(Handle, const void *, size_t, int32_t *);
    void *from_139[7];
    Handle (*CreateBufferWithProperties)(Handle, const void *, uint64_t, size_t, void *, int32_t *);
    Handle (*CreateImageWithProperties)(Handle, const void *, uint64_t, const void *, const void *, void *, int32_t *);
} Dispatch;
