// Keeps the warnings of the process for a test to look at, and off the screen.
import { afterEach, beforeEach, vi } from 'vitest';

/** The messages of the test that is running. */
export function muteWarnings(): string[] {
  const messages: string[] = [];
  let restore = (): void => undefined;
  beforeEach(() => {
    messages.length = 0;
    const spy = vi.spyOn(process, 'emitWarning');
    spy.mockImplementation((warning) => void messages.push(String(warning)));
    restore = () => spy.mockRestore();
  });
  afterEach(() => restore());
  return messages;
}
