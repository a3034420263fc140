// Changes to a plan of route 'blocked'.

export const widths = (width: number): { panelWidth: number; outerWidth: number } => ({
  panelWidth: width,
  outerWidth: width,
});

export const IN_MEMORY = { stripRows: 32, sharedRows: 32, mostBlocks: 1 };
