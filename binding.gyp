# The addon without CUDA, for hosts that have only a C++ compiler. CMakeLists.txt builds both.
{
  'targets': [
    {
      'target_name': 'batchlin',
      'sources': ['<!@(node scripts/sources.js native)'],
      'include_dirs': ['.', '<!(node -p "require(\'node-addon-api\').include_dir")'],
      'defines': [
        'NAPI_VERSION=8',
        'NAPI_CPP_EXCEPTIONS',
        'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS',
      ],
      'cflags!': ['-fno-exceptions', '-fno-omit-frame-pointer'],
      'cflags_cc!': ['-fno-exceptions', '-fno-rtti', '-std=gnu++17'],
      'cflags_cc': ['-std=gnu++20', '-O3', '-fvisibility=hidden'],
      # A device's thread may outlive the worker that loaded the addon, so the code must stay mapped.
      'ldflags': ['-Wl,-z,nodelete'],
      'xcode_settings': {
        'CLANG_CXX_LANGUAGE_STANDARD': 'gnu++20',
        'GCC_ENABLE_CPP_EXCEPTIONS': 'YES',
        'GCC_ENABLE_CPP_RTTI': 'YES',
        'GCC_SYMBOLS_PRIVATE_EXTERN': 'YES',
        'MACOSX_DEPLOYMENT_TARGET': '11.0',
      },
      'conditions': [
        ['<!(node -p "Number(process.env.BATCHLIN_WERROR === \'1\')") == 1', {
          'cflags_cc': ['-Werror'],
        }],
      ],
    },
  ],
}
